import pytest

from onceward.testing.contracts import StoreContract


class TestSqlStore(StoreContract):
    @pytest.fixture
    def store_url(self, database_url):
        return database_url
