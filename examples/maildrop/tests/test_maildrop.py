import mailbox
import shutil
from pathlib import Path

import pytest

from onceward.testing import Crash, call
from onceward.testing.contracts import CallbackContract, ToolSourceContract

EMAIL = {"to": "ann@example.com", "subject": "Your order", "body": "It has shipped."}
OUTBOX = {"type": "maildrop", "sender": "shop@example.com"}


class TestTools(ToolSourceContract):
    working_call = "send_email", EMAIL
    refused_call = "send_email", EMAIL | {"to": "ann@example.org"}

    @pytest.fixture
    def entry(self):
        return OUTBOX | {"domains": ["example.com"]}

    @pytest.fixture
    def effects(self, folder):
        return lambda: len(list(folder.glob("outbox/new/*")))


class TestASubjectOfTwoLines(TestTools):
    refused_call = "send_email", EMAIL | {"subject": "Hello\r\nBcc: ann@example.org"}


class TestNotices(CallbackContract):
    @pytest.fixture
    def entry(self):
        return OUTBOX | {"to": "team@example.com"}


def test_an_approved_email_is_sent_once_through_a_crash(rehearse, tmp_path):
    spec = shutil.copy(Path(__file__).parents[1] / "agents.yaml", tmp_path)
    client = rehearse(spec, [call("send_email", **EMAIL), "I have told Ann."])

    run = client.run("Tell Ann that her order has shipped")
    client.approve(run.waiting[0].id)
    run = client.resume(run.run_id, crash=Crash.after("send_email"))

    assert run.output == "I have told Ann."
    recipients = [message["To"] for message in mailbox.Maildir(tmp_path / "outbox")]
    assert sorted(recipients) == ["ann@example.com", "team@example.com"]
