"""Model files: finding, describing and downloading them. Nothing here loads one."""
