def pytest_collection_modifyitems(items):
    """The files with the longest campaigns start first, so that neither core waits for the other at the end."""
    items.sort(key=lambda item: item.path.stem not in ("test_runtimes", "test_real_libraries"))
