"""The core of AdminService."""

from onceward_services.admin.access import Access
from onceward_services.admin.operations import Operations


class Admin(Access, Operations):
    """Every method of AdminService, by topic."""
