//! Checks random cases for a given time, in workers that a fault may kill, and shrinks those that fail.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result};
use clap::Parser;
use loopwright_fuzz_pipelines::{Case, Failure, Kind, Tally, shrink};

/// Limits on processor time: for one case, past which it is taken to hang, and for a run that may be vast.
const SECONDS_PER_CASE: i64 = 60;
const SECONDS_FOR_WASTE: i64 = 2;
const LONGEST_SHRINKING: Duration = Duration::from_secs(30);

#[derive(Parser)]
struct Flags {
    /// How long to go on
    #[arg(default_value_t = 600)]
    seconds: u64,
    /// The first seed; without it, the time of day picks one
    #[arg(long)]
    seed: Option<u64>,
    /// Stop after this many failures
    #[arg(long, default_value_t = 1)]
    failures: usize,
    #[arg(long, default_value_t = thread::available_parallelism().map_or(1, usize::from))]
    jobs: usize,
    /// Where to write the cases that fail
    #[arg(long, default_value = "fuzz/artifacts/pipelines")]
    folder: PathBuf,
    /// Check one such file, in this process
    #[arg(long)]
    replay: Option<PathBuf>,
    #[arg(long, hide = true)]
    worker: bool,
}

fn main() -> Result<ExitCode> {
    let flags = Flags::parse();
    let has_passed = match &flags.replay {
        _ if flags.worker => serve().map(|()| true)?,
        Some(path) => {
            let verdict = fs::read_to_string(path)?.parse::<Case>()?.check();
            println!("{}", verdict.as_ref().map_or_else(ToString::to_string, ToString::to_string));
            verdict.is_ok()
        }
        None => fuzz(&flags)?,
    };
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn fuzz(flags: &Flags) -> Result<bool> {
    let first =
        flags.seed.unwrap_or_else(|| std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64);
    let (start, seeds, failures) = (Instant::now(), AtomicU64::new(first), Mutex::new(Vec::new()));
    let failed = || failures.lock().expect("no job panics");
    let job = || -> Result<Tally> {
        let (mut worker, mut total) = (Worker::start()?, Tally::default());
        while start.elapsed() < Duration::from_secs(flags.seconds) && failed().len() < flags.failures {
            let seed = seeds.fetch_add(1, Ordering::Relaxed);
            for mut case in Case::draw(seed) {
                match worker.check(&mut case)? {
                    Ok(tally) => total = [total, tally].into_iter().sum(),
                    Err(failure) => {
                        println!("seed {seed}, after {:.0?}: {failure}", start.elapsed());
                        failed().push(seed);
                        report(flags, seed, case, &failure, &mut worker)?;
                    }
                }
            }
        }
        Ok(total)
    };
    let total: Result<Tally> = thread::scope(|scope| {
        let jobs: Vec<_> = (0..flags.jobs).map(|_| scope.spawn(job)).collect();
        jobs.into_iter().map(|job| job.join().expect("no job panics")).sum()
    });
    println!(
        "seeds {first}..{} in {:.0?}: {}; {} failed",
        seeds.into_inner(),
        start.elapsed(),
        total?,
        failed().len()
    );
    Ok(failed().is_empty())
}

fn report(flags: &Flags, seed: u64, case: Case, failure: &Failure, worker: &mut Worker) -> Result<()> {
    // A different message from the compiler is a different failure, most likely of the cut itself.
    let is_alike = |other: Failure| {
        let has_values = matches!(failure.kind, Kind::Wrong | Kind::Crash);
        other.kind == failure.kind
            && (has_values || other.message.chars().take(20).eq(failure.message.chars().take(20)))
    };
    // Shrinking may end at another failure of the same kind.
    fs::create_dir_all(&flags.folder)?;
    fs::write(flags.folder.join(format!("{seed}-whole.lw")), case.to_string())?;
    let start = Instant::now();
    let case = shrink(case, |smaller| {
        // Each try of a case that hangs would take a minute.
        failure.kind != Kind::Hang
            && start.elapsed() < LONGEST_SHRINKING
            && worker.check(&mut smaller.clone()).is_ok_and(|verdict| verdict.is_err_and(is_alike))
    });
    let path = flags.folder.join(format!("{seed}.lw"));
    fs::write(&path, case.to_string())?;
    println!("{}:\n{case}", path.display());
    Ok(())
}

type Verdict = Result<Tally, Failure>;

/// It is sent a case on one line, and answers with the case once it has a schedule, and then with its verdict.
struct Worker {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Worker {
    fn start() -> Result<Worker> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("--worker").env("RAYON_NUM_THREADS", "1");
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        Ok(Worker { answers: BufReader::new(process.stdout.take().context("it is piped")?), process })
    }

    /// Gives `case` its schedule too.
    fn check(&mut self, case: &mut Case) -> Result<Verdict> {
        writeln!(
            self.process.stdin.as_mut().context("it is piped")?,
            "{}",
            serde_json::json!(case.to_string())
        )?;
        let mut lines = (&mut self.answers).lines();
        if let Some(line) = lines.next() {
            *case = serde_json::from_str::<String>(&line?)?.parse()?;
        }
        if let Some(line) = lines.next() {
            return Ok(serde_json::from_str(&line?)?);
        }
        let status = std::mem::replace(self, Worker::start()?).process.wait()?;
        let kind = match status.signal() {
            Some(libc::SIGVTALRM) => return Ok(Ok(Tally { too_slow: 1, ..Tally::default() })),
            Some(libc::SIGPROF) => Kind::Hang,
            _ => Kind::Crash,
        };
        Ok(Err(Failure { kind, message: status.to_string() }))
    }
}

fn serve() -> Result<()> {
    for line in io::stdin().lines() {
        let mut case: Case = serde_json::from_str::<String>(&line?)?.parse()?;
        end_after(libc::ITIMER_PROF, SECONDS_PER_CASE);
        let scheduled = case.schedule_it();
        println!("{}", serde_json::json!(case.to_string()));
        let limit = |is_vast| end_after(libc::ITIMER_VIRTUAL, if is_vast { SECONDS_FOR_WASTE } else { 0 });
        let verdict = scheduled.and_then(|()| case.check_with(&limit));
        end_after(libc::ITIMER_VIRTUAL, 0);
        println!("{}", serde_json::json!(verdict));
    }
    Ok(())
}

/// Sets a timer whose signal ends the process. Zero stops it.
fn end_after(timer: libc::c_int, seconds: i64) {
    let [it_interval, it_value] = [0, seconds].map(|tv_sec| libc::timeval { tv_sec, tv_usec: 0 });
    // SAFETY: the new value outlives the call, and the old one is not asked for.
    unsafe { libc::setitimer(timer, &libc::itimerval { it_interval, it_value }, std::ptr::null_mut()) };
}
