import os
import sys

import pytest


@pytest.fixture(scope="session")
def spark():
    """A local Spark with two workers, on loopback."""
    sql = pytest.importorskip("pyspark.sql", reason="needs Java and the test-java extra")
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    builder = sql.SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
    session = builder.config("spark.sql.shuffle.partitions", "2").getOrCreate()
    yield session
    session.stop()
