"""PostgreSQL's own programs for backing up and restoring."""

import re
import shutil
import subprocess

from tests.conftest import lacking


def pg(program, *arguments, **options):
    if not shutil.which(program):
        lacking("Install PostgreSQL's client: apt-get install postgresql-client")
    command = [program, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def dump(url):
    """Plain SQL, without the lines that only some versions of psql and PostgreSQL know."""
    sql = pg("pg_dump", "--no-owner", "--no-privileges", "--inserts", url)
    return re.sub(r"(?m)^(--.*|\\(un)?restrict .*|SET transaction_timeout.*|)\n", "", sql)


def load(url, sql):
    pg(
        "psql",
        "--quiet",
        "--set=ON_ERROR_STOP=1",
        "--single-transaction",
        "--file=-",
        url,
        input=sql,
    )
