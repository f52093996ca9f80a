"""This package's part of the knowledge service."""

from onceward.stores.store import Store
from onceward_services.knowledge.learning.advice import Advice
from onceward_services.knowledge.learning.corrections import Corrections
from onceward_services.knowledge.learning.feedback import Ledger
from onceward_services.knowledge.learning.lessons import Lessons
from onceward_services.knowledge.learning.maintenance import Maintenance
from onceward_services.knowledge.learning.recurrence import Proposer


def learning_topics(store: Store) -> list[object]:
    proposer, maintenance = Proposer(store), Maintenance(store)
    return [
        Corrections(store.learning, proposer),
        Lessons(store),
        Advice(store.learning),
        Ledger(store, proposer, maintenance),
        maintenance,
    ]
