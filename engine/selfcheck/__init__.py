"""Proof that each part of Hone works on the user's own device."""
