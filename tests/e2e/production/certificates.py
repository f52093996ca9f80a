"""Certificates for tests."""

from pathlib import Path


def issue(authority, folder, *names):
    """Writes the files of a Kubernetes TLS Secret, and returns the settings that name them."""
    folder = Path(folder).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    certificate = authority.issue_cert(*names or ["127.0.0.1"])
    certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    certificate.private_key_pem.write_to_path(folder / "tls.key")
    authority.cert_pem.write_to_path(folder / "ca.crt")
    files = {"tls_cert": "tls.crt", "tls_key": "tls.key", "tls_ca": "ca.crt"}
    return {setting: folder / name for setting, name in files.items()}
