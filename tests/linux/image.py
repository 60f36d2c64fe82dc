"""A Debian 13 guest that behaves as a current Ubuntu does: cgroup v2, a confined bubblewrap, and sudo-rs."""

import fcntl
import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

CACHE = Path("/var/cache/keyless-tests/linux")
PACKAGES = [
    *("linux-image-cloud-amd64", "tiny-initramfs", "systemd-sysv", "udev", "kmod", "dbus", "libpam-systemd"),
    *("apparmor", "apparmor-profiles", "openssh-server", "ca-certificates", "iproute2", "procps"),
    # The original brings sudoers and PAM's settings, as on Ubuntu.
    *("sudo-rs", "sudo"),
    # The roles and the tests would install these, which takes many times as long under emulation.
    *("python3-venv", "bubblewrap", "socat", "ripgrep", "git", "curl", "squid-openssl", "tmux"),
    *("netcat-openbsd", "ansible-core"),
]
SETTINGS = """
echo keyless-guest > /etc/hostname
printf '127.0.0.1 localhost keyless-guest\\n::1 ip6-localhost\\n' > /etc/hosts
echo '/dev/vda / ext4 defaults 0 0' > /etc/fstab
printf '[Match]\\nType=ether\\n[Network]\\nAddress=10.0.2.15/24\\nGateway=10.0.2.2\\n' > /etc/systemd/network/a.network
systemctl enable systemd-networkd
systemctl mask apt-daily.timer apt-daily-upgrade.timer getty.target ldconfig.service
systemctl disable squid
# Compiling a hundred profiles for programs that are not there would take most of a boot.
find /etc/apparmor.d -maxdepth 1 -type f -delete
echo 'kernel.apparmor_restrict_unprivileged_unconfined = 1' > /etc/sysctl.d/ubuntu.conf
ln -s /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
ln -s /usr/bin/sudo-rs /usr/local/bin/sudo
update-ca-certificates
mktirfs -o /initrd -m no -M no --include-modules=virtio_pci,virtio_blk,ext4 "$(ls /lib/modules)"
"""
# Behind a proxy that inspects TLS, the guest must trust what this machine trusts.
AUTHORITIES = Path("/usr/local/share/ca-certificates")


def build(directory):
    """Writes `disk`, `kernel`, `initrd`, and the `key` that root takes."""
    tree, key = directory / "tree", directory / "key"
    hooks = [f"sync-in {AUTHORITIES} {AUTHORITIES}"] if AUTHORITIES.exists() else []
    options = ["--variant=apt", "--arch=amd64", f"--include={','.join(PACKAGES)}"]
    subprocess.run(
        ["mmdebstrap", *options, *(f"--customize-hook={hook}" for hook in hooks), "trixie", tree], check=True
    )
    subprocess.run(["chroot", tree, "sh", "-ec", SETTINGS], env={"PATH": "/usr/sbin:/usr/bin"}, check=True)
    (tree / "etc/resolv.conf").unlink()
    (tree / "etc/resolv.conf").write_text("nameserver 10.0.2.3\n")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (tree / "root/.ssh").mkdir(mode=0o700, exist_ok=True)
    shutil.copy(f"{key}.pub", tree / "root/.ssh/authorized_keys")
    shutil.copy(next(tree.glob("boot/vmlinuz-*")), directory / "kernel")
    (tree / "initrd").rename(directory / "initrd")
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", tree, directory / "disk", "8G"], check=True)
    shutil.rmtree(tree)


def cached():
    """The directory of the image. A change to this file makes a new one."""
    image = CACHE / hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:16]
    CACHE.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            for older in filter(Path.is_dir, CACHE.iterdir()):
                shutil.rmtree(older)
            scratch = Path(tempfile.mkdtemp(dir=CACHE))
            build(scratch)
            scratch.rename(image)
    return image
