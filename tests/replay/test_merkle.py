"""The known answers are from cpp/merkletree/merkle_tree_test.cc in Google's
certificate-transparency project (Apache 2.0), and from the example in c2sp.org/signed-note."""

import random
from functools import cache
from hashlib import sha256

import pytest

from tests.independent_verifier import open_note
from turnlog.replay.proofs import merkle
from turnlog.replay.proofs.notes import PublicKey, Signer
from turnlog.replay.proofs.tree import Tree

INPUTS = ["", "00", "10", "2021", "3031", "40414243", "5051525354555657"]
INPUTS += ["606162636465666768696a6b6c6d6e6f"]
LEAVES = [merkle.leaf(bytes.fromhex(data)) for data in INPUTS]
ROOTS = [
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
    "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125",
    "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
    "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
    "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4",
    "76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef",
    "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c",
    "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
]
PATHS = {
    (0, 1): "",
    (0, 8): "96a296d224f285c67bee93c30f8a309157f0daa35dc5b87e410b78630a09cfc7"
    "5f083f0a1a33ca076a95279832580db3e0ef4584bdff1f54c8a360f50de3031e"
    "6b47aaf29ee3c2af9af889bc1fb9254dabd31177f16232dd6aab035ca39bf6e4",
    (5, 8): "bc1a0643b12e4d2d7c77918f44e0f4f79a838b6cf9ec5b5c283e1f4d88599e6b"
    "ca854ea128ed050b41b35ffc1b87b8eb2bde461e9e3b5596ece6b9d5975a0ae0"
    "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
    (2, 3): "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125",
    (1, 5): "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d"
    "5f083f0a1a33ca076a95279832580db3e0ef4584bdff1f54c8a360f50de3031e"
    "bc1a0643b12e4d2d7c77918f44e0f4f79a838b6cf9ec5b5c283e1f4d88599e6b",
}
KEY = "example.com/foo+530d903a+AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k"
NOTE = (
    "This is an example message.\n\n— example.com/foo Uw2QOkn8srV1yJGh2VYRlL1Tnagv1YEq6TfXppzi2ONn"
    "cAlTgK7Ztg1ERYNZXsYjOBH3mFXmRKuwHjG1Yu72IneyaQM=\n"
)


def proof_of(tree, size, leaves):
    hashes = []
    merkle.climb(size, leaves, lambda *span: hashes.append(tree.subtree(*span)) or hashes[-1])
    return b"".join(hashes)


def test_roots_and_paths_are_the_published_ones(tmp_path):
    tree = Tree(tmp_path)
    tree.grow(0, LEAVES)
    assert [merkle.root(LEAVES[:size]).hex() for size in range(9)] == ROOTS
    assert [tree.subtree(0, size).hex() for size in range(1, 9)] == ROOTS[1:]
    for (index, size), path in PATHS.items():
        leaf = {index: LEAVES[index]}
        assert proof_of(tree, size, leaf).hex() == path
        assert merkle.proves(size, leaf, bytes.fromhex(path), bytes.fromhex(ROOTS[size]))


def test_the_tree_is_that_of_the_rfcs_recursion_across_every_tile_boundary(tmp_path):
    rng, tree, kept = random.Random(0), Tree(tmp_path), 0
    leaves = [rng.randbytes(32) for _ in range(2**16 + 600)]

    @cache
    def head(start, end):
        if end - start == 1:
            return leaves[start]
        split = start + 2 ** ((end - start - 1).bit_length() - 1)
        return sha256(b"\1" + head(start, split) + head(split, end)).digest()

    edges = [
        edge + step for edge in (2, 256, 512, 2**14, 2**16, 2**16 + 256) for step in (-1, 0, 1)
    ]
    for size in sorted({*edges, *rng.sample(range(1, 2000), 20)}):
        # First with other leaves, as a checkpoint that was never signed leaves them.
        tree.grow(kept, [bytes(32)] * rng.randrange(600))
        tree.grow(kept, leaves[kept:size])
        root, kept = head(0, size), size
        assert tree.subtree(0, size) == merkle.root(leaves[:size]) == root
        some = {n: leaves[n] for n in {size - 1, *rng.choices(range(size), k=rng.randrange(6))}}
        proof = proof_of(tree, size, some)
        assert merkle.proves(size, some, proof, root)
        assert not merkle.proves(size, some | {size - 1: bytes(32)}, proof, root)
        assert not merkle.proves(size, some | {size: bytes(32)}, proof, root)
        for wrong in {proof[32:], proof[:-1], proof + b"\0", proof + root, proof[::-1]} - {proof}:
            assert not merkle.proves(size, some, wrong, root)


def test_the_specifications_note_verifies_and_no_changed_one_does():
    key = PublicKey.parse(KEY)
    assert key.signed(NOTE)
    assert open_note(NOTE.encode(), KEY) == ["This is an example message."]
    for at, letter in enumerate(NOTE):
        assert not key.signed(NOTE[:at] + chr(ord(letter) ^ 1) + NOTE[at + 1 :])
        assert not key.signed(NOTE[:at] + NOTE[at + 1 :])
    with pytest.raises(ValueError, match="not an Ed25519 verifier key"):
        PublicKey.parse(KEY.replace("530d", "530e"))


def test_a_witness_may_sign_a_note_too(tmp_path):
    witness = Signer("witness.example", tmp_path / "key")
    own = witness.sign("This is an example message.\n")
    assert open_note(own.encode(), str(witness.key)) == ["This is an example message."]
    both = NOTE + own.partition("\n\n")[2]
    assert PublicKey.parse(KEY).signed(both)
    assert witness.key.signed(both)
    assert not witness.key.signed(NOTE)
