"""The parts of the SQL store, over one database."""

from onceward_plugins.sql.database import Database
from onceward_plugins.sql.definitions import SqlDefinitions
from onceward_plugins.sql.journal import SqlJournal
from onceward_plugins.sql.leases import SqlLeases
from onceward_plugins.sql.memory import SqlState, SqlTurns
from onceward_plugins.sql.runs import SqlRunIndex
from onceward_plugins.sql.schema import SqlSchema


class SqlStore:
    def __init__(self, database: Database) -> None:
        self.schema = SqlSchema(database)
        self.journal = SqlJournal(database)
        self.runs = SqlRunIndex(database)
        self.definitions = SqlDefinitions(database)
        self.turns = SqlTurns(database)
        self.state = SqlState(database)
        self.leases = SqlLeases(database)
