"""
OpenSSH, vsftpd and Samba on loopback, each serving a temporary folder.

They run without privileges, as a user that only they can see, so nothing on the machine is changed.
"""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from demo.sandbox import free_port, wait_for
from tests.servers import SERVERS, is_listening

USER, PASSWORD = "partner", "dummy-pass-hunter2"
PROGRAMS = SERVERS / "debian" / "usr" / "sbin"
# Root may read everything, so it could show no missing right.
ACCOUNT = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def make_key(path, passphrase="", kind="ed25519"):
    """Write an SSH key, and return its public half."""
    output_of("ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-C", "", "-f", path)
    return Path(f"{path}.pub").read_text().strip()


def make_certificate(folder):
    """Write a certificate for 127.0.0.1 that signs itself, and return its file and its key's."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    output_of(
        *"openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test".split(),  # noqa: SIM905
        *("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"),
        *("-out", certificate, "-keyout", key),
    )
    return certificate, key


class FileServer:
    """Serves ``files``. A subclass writes its settings in ``home``, and returns its command."""

    def __init__(self, home, **options):
        self.home, self.files, self.port = home, home / "files", free_port()
        self.files.mkdir()
        hashed = output_of("openssl", "passwd", "-6", PASSWORD).strip()
        users = {
            "PASSWD": f"{USER}:x:{ACCOUNT.pw_uid}:{ACCOUNT.pw_gid}::{self.files}:/bin/sh",
            "GROUP": f"{USER}:x:{ACCOUNT.pw_gid}:",
            "SHADOW": f"{USER}:{hashed}:20000::::::",
        }
        self.environment = {"LD_PRELOAD": "libnss_wrapper.so", "PATH": os.defpath}
        for name, line in users.items():
            self.environment[f"NSS_WRAPPER_{name}"] = str(self.write(name, line))
        name, *arguments = self.configure(**options)
        # A copy, since the account may not be able to enter this checkout.
        self.command = [shutil.copy(PROGRAMS / name, home), *arguments]
        for path in (home, *home.rglob("*")):
            os.chown(path, ACCOUNT.pw_uid, ACCOUNT.pw_gid)

    def write(self, name, *lines):
        (self.home / name).write_text("\n".join(lines) + "\n")
        return self.home / name

    def start(self):
        switch = {"user": ACCOUNT.pw_uid, "group": ACCOUNT.pw_gid, "extra_groups": []}
        with open(self.home / "output", "a") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.home,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **(switch if os.geteuid() == 0 else {}),
            )
        wait_for(
            lambda: self.process.poll() is not None or is_listening(self.port), self.command[0], 60, 0.05
        )
        assert self.process.poll() is None, (self.home / "output").read_text()

    def signal(self, number):
        """Signal the server and its sessions, which leave its process group."""
        import psutil

        with suppress(psutil.NoSuchProcess):
            server = psutil.Process(self.process.pid)
            for process in (server, *server.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)

    def stop(self):
        if self.process.poll() is None:
            self.signal(signal.SIGKILL)
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    @classmethod
    @contextmanager
    def running(cls, **options):
        with tempfile.TemporaryDirectory(prefix="lakeflow-files-", ignore_cleanup_errors=True) as home:
            server = cls(Path(home), **options)
            server.start()
            try:
                yield server
            finally:
                server.stop()


class OpenSsh(FileServer):
    def configure(self):
        self.host_key = make_key(self.home / "host")
        self.other_host_key = make_key(self.home / "host-rsa", kind="rsa")
        self.write("authorised", make_key(self.home / "key"), make_key(self.home / "locked-key", PASSWORD))
        settings = self.write(
            "sshd_config",
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {self.home}/host",
            f"HostKey {self.home}/host-rsa",
            f"AuthorizedKeysFile {self.home}/authorised",
            "Ciphers aes128-ctr,aes256-ctr",
            "Subsystem sftp internal-sftp",
            "ForceCommand internal-sftp",
            "DisableForwarding yes",
            "PidFile none",
            "StrictModes no",
            "UsePAM no",
        )
        return ["sshd", "-D", "-e", "-f", settings]


class Vsftpd(FileServer):
    """Without privileges it has only anonymous logins, but can check their passwords. It has no MLSD."""

    def configure(self, tls=None):
        self.certificate, key = make_certificate(self.home)
        secure = [
            *(f"{name}=YES" for name in ("ssl_enable", "allow_anon_ssl", "force_anon_logins_ssl")),
            "force_anon_data_ssl=YES",
            f"implicit_ssl={'YES' if tls == 'implicit' else 'NO'}",
            f"rsa_cert_file={self.certificate}",
            f"rsa_private_key_file={key}",
        ]
        settings = self.write(
            "vsftpd.conf",
            "listen=YES",
            "listen_address=127.0.0.1",
            f"listen_port={self.port}",
            "run_as_launching_user=YES",
            "anonymous_enable=YES",
            f"ftp_username={USER}",
            f"nopriv_user={USER}",
            "anon_world_readable_only=NO",
            f"anon_root={self.files}",
            "secure_email_list_enable=YES",
            f"email_password_file={self.write('passwords', PASSWORD)}",
            "delay_failed_login=0",
            "seccomp_sandbox=NO",
            *(secure if tls else []),
        )
        return ["vsftpd", settings]


class Samba(FileServer):
    """Its share is named drop."""

    def configure(self):
        from spnego._ntlm_raw.crypto import ntowfv1

        hashed = ntowfv1(PASSWORD).hex().upper()
        users = self.write(
            "users", f"{USER}:{ACCOUNT.pw_uid}:{'X' * 32}:{hashed}:[UX         ]:LCT-60000000:"
        )
        state = self.home / "state"
        state.mkdir()
        folders = ("private dir", "lock directory", "state directory", "cache directory", "pid directory")
        settings = self.write(
            "smb.conf",
            "[global]",
            "interfaces = 127.0.0.1",
            "bind interfaces only = yes",
            f"smb ports = {self.port}",
            "disable netbios = yes",
            "load printers = no",
            f"passdb backend = smbpasswd:{users}",
            f"guest account = {USER}",
            f"log file = {state}/log",
            *(f"{name} = {state}" for name in (*folders, "ncalrpc dir")),
            "[drop]",
            f"path = {self.files}",
            "[barred]",
            f"path = {self.files}",
            f"invalid users = {USER}",
        )
        return ["smbd", "--foreground", "--no-process-group", "--debug-stdout", "--configfile", settings]


def openssh():
    return OpenSsh.running()


def vsftpd():
    return Vsftpd.running()


def vsftpd_tls():
    return Vsftpd.running(tls="explicit")


def samba():
    return Samba.running()
