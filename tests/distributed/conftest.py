import pytest
from distributed import Client

from tests.clusters import local_cluster


@pytest.fixture(scope="session")
def cluster():
    with local_cluster(n_workers=2, threads_per_worker=2, memory_limit="2GB") as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """Dask's default client for this test only."""
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        yield client
