"""The sheets in which a pack is made, reviewed, edited and played."""
