"""The prover must be able to say no, and must not say yes when it does not know."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def prove(table: Path, *flags: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, str(ROOT / "scripts/prove_rules.py"), str(table), *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_every_planted_rule_is_false() -> None:
    run = prove(ROOT / "core/src/simplify/rules/planted.rules")
    assert run.returncode == 1
    assert "7 rules: 0 proved, 0 undecided, 0 skipped, 7 false" in run.stdout, run.stderr


def test_a_rule_is_proved_or_else_named(tmp_path: Path) -> None:
    table = tmp_path / "mine.rules"
    table.write_text("unit: a * 1 => a\nhard: a / b * b + a % b => a if can_prove(b != 0)\n")
    run = prove(table, "--effort", "5000")
    assert run.returncode == 0, run.stderr
    assert "undecided: hard:" in run.stdout
    assert "2 rules: 1 proved, 1 undecided" in run.stdout
