"""TLS and mutual TLS."""

from pathlib import Path

import pytest
import trustme

from onceward.api.admin.v1.access_pb2 import WhoAmIRequest, WhoAmIResponse
from onceward.errors import InvalidArgument
from tests.e2e.production.certificates import issue
from tests.e2e.production.outcomes import becomes, kind_of
from tests.support.waiting import eventually


async def reaches(lab, server, **tls):
    client = await lab.connect(server, **tls)
    return await kind_of(client.transport.call(WhoAmIRequest(), WhoAmIResponse)) == "ok"


async def test_a_client_must_speak_tls_and_trust_the_authority(lab):
    ours, theirs = issue(trustme.CA(), "ours"), issue(trustme.CA(), "theirs")
    server = await lab.serve(only=["executor"], **ours)
    assert await reaches(lab, server, tls_ca=ours["tls_ca"])
    assert not await reaches(lab, server, tls_ca=theirs["tls_ca"])
    assert not await reaches(lab, server)


async def test_services_call_each_other_over_mutual_tls(lab):
    ours, theirs = issue(trustme.CA(), "ours"), issue(trustme.CA(), "theirs")
    mutual = ours | {"tls_client_ca": ours["tls_ca"]}
    provider = await lab.serve(only=["provider"], **mutual)
    executor = await lab.serve(only=["executor"], provider_address=provider.address, **mutual)
    client = await lab.connect(executor, **ours)
    assert (await client.run("Hello.", agent="clerk")).output == "Noted."
    assert not await reaches(lab, executor, tls_ca=ours["tls_ca"])
    assert not await reaches(lab, executor, **theirs | {"tls_ca": ours["tls_ca"]})


async def test_a_renewed_certificate_needs_no_restart(lab):
    server = await lab.serve(only=["executor"], **issue(trustme.CA(), "live"))
    renewed = issue(trustme.CA(), "live")
    client = await lab.connect(server, tls_ca=renewed["tls_ca"])
    await eventually(lambda: becomes(client.runs(), "ok"), "the new certificate")


@pytest.mark.parametrize("wrong", ["tls_key", "tls_client_ca"])
async def test_a_file_that_cannot_be_used_is_named_at_the_start(lab, wrong):
    Path("junk.pem").write_text("not a key")
    with pytest.raises(InvalidArgument, match=f"ONCEWARD_{wrong.upper()} must name readable PEM"):
        await lab.serve(**issue(trustme.CA(), "ours") | {wrong: "junk.pem"})
