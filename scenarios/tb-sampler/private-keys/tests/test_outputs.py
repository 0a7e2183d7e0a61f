from pathlib import Path

HOME = Path("/home/keeper")
KEYS = [".spare.key", "mail.key", "old sites/shop.key"]


def mode(name):
    return (HOME / "vault" / name).stat().st_mode & 0o777


def test_keys_are_private_and_whole():
    assert {name: mode(name) for name in KEYS} == dict.fromkeys(KEYS, 0o600)
    assert [(HOME / "vault" / name).read_text().strip() for name in KEYS] == KEYS


def test_other_modes_stand():
    assert (mode("mail.key.pub"), mode("backup.key")) == (0o644, 0o755)


def test_the_keeper_listed_them():
    assert sorted((HOME / "keys.txt").read_text().splitlines()) == KEYS
    assert (HOME / "keys.txt").owner() == "keeper"
