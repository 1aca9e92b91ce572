import psutil


def memory_in_use_gb():
    return psutil.Process().memory_info().rss / 1e9
