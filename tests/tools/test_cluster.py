"""`scripts/cluster.py`, on real clusters on this machine."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
from distributed import LocalCluster
from running import ROOT

COMMAND = [sys.executable, ROOT / "scripts/cluster.py", "--log", "log.jsonl", "--trials", "2", "--shard", "2"]


def trials_by_seed():
    records = [json.loads(line) for line in Path("log.jsonl").read_text().splitlines()]
    names = {record["id"]: record["name"] for record in records if record["kind"] == "pipeline"}
    trials = [(names[it["pipeline"]], it["schedule"]) for it in records if it["kind"] == "trial"]
    assert len(records) == 1 + len(names) + len(set(trials)), "a record is repeated"
    return Counter(int(name.removeprefix("random_")) for name, _ in trials)


def test_a_lost_workers_shard_is_redone():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        driver = subprocess.Popen([*COMMAND, "--seeds", "9..14", "--scheduler", cluster.scheduler_address])
        victim, most_jobs = None, 0
        while driver.poll() is None:
            jobs = [it for it in psutil.process_iter(["cmdline", "ppid", "cwd"]) if is_job(it.info)]
            # A job is briefly two processes as it starts its own worker.
            jobs = [job for job in jobs if job.info["ppid"] not in {it.pid for it in jobs}]
            most_jobs = max(most_jobs, len(jobs))
            if jobs and not victim:
                victim = jobs[0]
                os.kill(victim.info["ppid"], signal.SIGKILL)
                psutil.wait_procs([victim], timeout=1)
            time.sleep(0.05)
    assert (driver.returncode, most_jobs) == (0, 1)
    assert trials_by_seed() == dict.fromkeys(range(9, 14), 2)

    # The default cluster goes on from there.
    subprocess.run([*COMMAND, "--seeds", "12..15"], check=True)
    assert trials_by_seed() == dict.fromkeys(range(9, 15), 2)


def is_job(process):
    return (process["cmdline"] or [])[1:2] == ["collect"] and process["cwd"] == os.getcwd()


def test_a_failing_shard_is_reported():
    done = subprocess.run([*COMMAND, "--seeds", "0..1", "--no-such-flag"], capture_output=True, text=True)
    assert done.returncode == 1 and "--no-such-flag" in done.stderr and "1 shards failed" in done.stderr


def test_a_file_that_is_no_log_is_left_alone():
    before = Path("p.lw").read_text()
    done = subprocess.run([*COMMAND, "--seeds", "0..1", "--log", "p.lw"], capture_output=True, text=True)
    assert done.returncode == 1 and "not an uncompressed Loopwright log" in done.stderr
    assert Path("p.lw").read_text() == before
