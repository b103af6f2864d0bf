//! Gives the programs of a group their turns, and keeps each one's time. A whole run is a group of one, with one turn.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::child;
use super::tasks::{self, Census};
use crate::process::footprint::Hazard;
use crate::process::job::{Exit, Finished, Job, Turns, Watch};
use crate::process::wire::Report;

/// How often a program that takes turns, or is watched, is checked for waiting.
const SAMPLE: Duration = Duration::from_millis(1);
/// How often the orphans of any other program are reaped.
const QUIET_SAMPLE: Duration = Duration::from_millis(100);
/// Fewer samples than this say nothing about a program.
const FEWEST_SAMPLES: u32 = 3;

enum Event {
    Started(Pid, Instant),
    Ended(usize, Box<io::Result<(Finished, Instant)>>),
    /// Gimbal has closed its end of the socket.
    Abandoned,
}

/// One program of the group.
struct Player {
    job: Job,
    /// Its streams, until it starts.
    streams: Option<[OwnedFd; 3]>,
    pid: Option<Pid>,
    /// The length of its finished turns.
    elapsed: Duration,
    /// The part of that in which it was found waiting.
    waited: Duration,
    /// How often it was found waiting, on one core, and on several.
    samples: [u32; 3],
    is_timed_out: bool,
    finished: Option<Finished>,
}

struct Conductor<'a> {
    players: Vec<Player>,
    turns: Option<Turns>,
    core: Option<CpuSet>,
    sender: Sender<Event>,
    events: Receiver<Event>,
    on_start: &'a dyn Fn(i32),
}

/// Runs the jobs to their end, or until `control` closes. Nothing is alive on return.
pub(super) fn conduct(
    jobs: Vec<(Job, [OwnedFd; 3])>,
    turns: Option<Turns>,
    mut control: UnixStream,
    on_start: &dyn Fn(i32),
) -> io::Result<Report> {
    let (sender, events) = mpsc::channel();
    let listener = sender.clone();
    // Gimbal sends nothing more, so the read can only end with the socket.
    thread::Builder::new()
        .spawn(move || _ = (control.read_exact(&mut [0]), listener.send(Event::Abandoned)))?;
    let core = turns.filter(|turns| turns.on_one_core).and_then(|_| set_core_aside());
    let players = jobs.into_iter().map(Player::new).collect();
    let mut conductor = Conductor { players, turns, core, sender, events, on_start };
    let outcome = conductor.play();
    conductor.kill_all();
    let found_orphans = tasks::kill_orphans();
    let mut all: Vec<_> = conductor.players.into_iter().filter_map(|player| player.finished).collect();
    if found_orphans && !all.iter().any(|finished| finished.left_processes) {
        all.iter_mut().for_each(|finished| finished.left_processes = true);
    }
    Ok(match outcome {
        Ok(()) => Report::Ended(all),
        Err((job, error)) => Report::NotStarted { job, errno: error.raw_os_error().unwrap_or(libc::EINVAL) },
    })
}

/// Takes this thread's core for the programs, and moves the thread to the others, where it can end a turn on time.
fn set_core_aside() -> Option<CpuSet> {
    let this_thread = Pid::from_raw(0);
    let (number, mut others, mut core) =
        (sched_getcpu().ok()?, sched_getaffinity(this_thread).ok()?, CpuSet::new());
    core.set(number).and(others.unset(number)).ok()?;
    // With only one core, the thread stays.
    let _ = sched_setaffinity(this_thread, &others);
    Some(core)
}

impl Conductor<'_> {
    /// The error names the job that could not be started.
    fn play(&mut self) -> Result<(), (usize, io::Error)> {
        while self.players.iter().any(|player| player.finished.is_none()) {
            for index in 0..self.players.len() {
                if self.players[index].finished.is_none() {
                    self.give_turn(index).map_err(|error| (index, error))?;
                }
            }
        }
        Ok(())
    }

    /// A program that is left alone is still paused, so that pauses cost the same share of every program's time.
    fn give_turn(&mut self, index: usize) -> io::Result<()> {
        self.resume(index)?;
        let (mut begun, length) = (Instant::now(), self.turns.map_or(Duration::MAX, |turns| turns.length));
        let is_sampled = self.turns.is_some() || self.players[index].job.watch == Watch::FilesAndTime;
        loop {
            let (player, since) = (&mut self.players[index], Instant::now());
            let left = player.check_timeout(begun.elapsed());
            match self
                .events
                .recv_timeout(if is_sampled { SAMPLE } else { QUIET_SAMPLE }.min(length).min(left))
            {
                Ok(Event::Started(pid, start)) => {
                    (player.pid, begun) = (Some(pid), start);
                    (self.on_start)(pid.as_raw());
                }
                // A program can be on its way out when it is stopped, and end in another's turn.
                Ok(Event::Ended(other, ended)) => {
                    let (finished, end) = (*ended)?;
                    let last_turn =
                        if other == index { end.saturating_duration_since(begun) } else { Duration::ZERO };
                    self.players[other].finish(finished, last_turn, self.turns);
                    if other == index {
                        return Ok(());
                    }
                }
                Ok(Event::Abandoned) => return Err(io::ErrorKind::BrokenPipe.into()),
                Err(_) => {
                    tasks::reap_orphans();
                    if is_sampled && player.is_at_work(since) && begun.elapsed() >= length {
                        player.signal(Signal::SIGSTOP);
                        player.elapsed += begun.elapsed();
                        return Ok(());
                    }
                }
            }
        }
    }

    fn resume(&mut self, index: usize) -> io::Result<()> {
        let player = &mut self.players[index];
        let Some(streams) = player.streams.take() else {
            player.signal(Signal::SIGCONT);
            return Ok(());
        };
        let (job, core, sender) = (player.job.clone(), self.core, self.sender.clone());
        // The conductor outlives every program, so it is there to receive.
        let run = move || {
            let ended =
                child::run(&job, streams, core, |pid, start| _ = sender.send(Event::Started(pid, start)));
            let _ = sender.send(Event::Ended(index, ended.into()));
        };
        thread::Builder::new().spawn(run).map(drop)
    }

    /// Kills the programs that have not ended, and waits until their children are the keeper's.
    fn kill_all(&mut self) {
        let is_alive = |player: &&Player| player.streams.is_none() && player.finished.is_none();
        self.players.iter().filter(is_alive).for_each(|player| _ = player.signal(Signal::SIGKILL));
        let mut alive = self.players.iter().filter(is_alive).count();
        while alive > 0 {
            // A program that could not be started has no more to say, and a set-user-ID one may be out of reach.
            match self.events.recv_timeout(QUIET_SAMPLE * 5) {
                Ok(Event::Started(pid, _)) => _ = killpg(pid, Signal::SIGKILL),
                Ok(Event::Ended(..)) => alive -= 1,
                Ok(Event::Abandoned) => {}
                Err(_) => break,
            }
        }
    }
}

impl Player {
    fn new((job, streams): (Job, [OwnedFd; 3])) -> Self {
        let (elapsed, waited) = Default::default();
        let streams = Some(streams);
        Self {
            job,
            streams,
            pid: None,
            elapsed,
            waited,
            samples: [0; 3],
            is_timed_out: false,
            finished: None,
        }
    }

    /// Signals its process group, and says whether there is one.
    fn signal(&self, signal: Signal) -> bool {
        self.pid.is_some_and(|pid| killpg(pid, signal).is_ok())
    }

    /// Kills it if its time is up, and otherwise says how long it has.
    fn check_timeout(&mut self, this_turn: Duration) -> Duration {
        let left =
            self.job.timeout.map_or(Duration::MAX, |limit| limit.saturating_sub(self.elapsed + this_turn));
        if left.is_zero() {
            self.is_timed_out |= self.signal(Signal::SIGKILL);
        }
        if left.is_zero() { SAMPLE } else { left }
    }

    /// Samples its state. If it is waiting, the time `since` the last sample counts as waited.
    fn is_at_work(&mut self, since: Instant) -> bool {
        let Some(pid) = self.pid else { return false };
        let census = Census::take(pid, if self.job.watch == Watch::Off { 1 } else { 2 });
        if census.is_waiting() {
            self.waited += since.elapsed();
            self.samples[0] += 1;
        } else if census.running > 0 {
            self.samples[(census.running + census.traced).min(2)] += 1;
        }
        !census.is_waiting()
    }

    fn finish(&mut self, mut finished: Finished, last_turn: Duration, turns: Option<Turns>) {
        tasks::reap_orphans();
        finished.left_processes |= self.signal(Signal::SIGKILL);
        if self.is_timed_out && finished.exit == Exit::Signal(libc::SIGKILL) {
            finished.exit = Exit::TimedOut(self.job.timeout.unwrap_or_default());
        }
        let usage = &mut finished.usage;
        match turns {
            // Its CPU time leaves out the moments in which other work had the core.
            Some(Turns { on_one_core: true, .. }) => usage.wall = usage.user + usage.system + self.waited,
            Some(_) => usage.wall = self.elapsed + last_turn,
            None => {}
        }
        if let Some(footprint) = &mut finished.footprint {
            let [waiting, alone, together] = self.samples;
            let total = waiting + alone + together;
            footprint
                .hazards
                .extend((waiting >= FEWEST_SAMPLES && waiting * 10 > total).then_some(Hazard::Waiting));
            footprint.uses_cores |= together >= FEWEST_SAMPLES && together * 20 > total;
        }
        self.finished = Some(finished);
    }
}
