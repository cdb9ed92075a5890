import ssl
import subprocess

from bandwatch.stack import tools


def test_java_reads_our_trust_store(tmp_path):
    certificates = ssl.create_default_context().get_ca_certs(True)[:3]
    (tmp_path / "trusted.jks").write_bytes(tools.trust_store(certificates))
    keytool = tools.java().resolve().with_name("keytool")
    command = [keytool, "-list", "-keystore", tmp_path / "trusted.jks", "-storepass", ""]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert listing.count("trustedCertEntry") == len(certificates)
