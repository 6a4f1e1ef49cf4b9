import gzip

import pytest


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file below tmp_path, gzipped if its name says so."""

    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content.encode() if isinstance(content, str) else content
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return path

    return write_file
