"""That the table still fits the source. `scripts/guards` shows that each test fails."""

import ast

import pytest

from tests.guards.table import GUARDS, ROOT


@pytest.mark.parametrize("guard", [g for _, g in GUARDS], ids=[failure for failure, _ in GUARDS])
def test_the_edit_applies_and_its_test_exists(guard):
    edited, original = ast.parse(guard.removed()), ast.parse((ROOT / guard.file).read_text())
    assert ast.dump(edited) != ast.dump(original)
    file, name = guard.test.split("::")
    assert f"def {name}(" in (ROOT / file).read_text()
