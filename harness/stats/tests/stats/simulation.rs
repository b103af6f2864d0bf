//! Seeded experiments whose true ratio is known. `--nocapture` prints the rates.

use std::f64::consts::TAU;

use gimbal_stats::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[derive(Clone, Copy, Debug)]
enum Noise {
    /// 1% of normal noise.
    Normal,
    /// One run in ten is also 10 to 60% slower.
    Spiky,
    /// Three runs in ten are also 8% slower.
    Bimodal,
    /// The machine also slows by 0.3% a run, and wanders by as much.
    Drifting,
}

const NOISES: [Noise; 4] = [Noise::Normal, Noise::Spiky, Noise::Bimodal, Noise::Drifting];

fn normal(rng: &mut ChaCha8Rng) -> f64 {
    (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt() * (TAU * rng.random::<f64>()).cos()
}

/// The times of the baseline and the treatment, run in random order within each round.
fn experiment(noise: Noise, ratio: f64, rounds: usize, rng: &mut ChaCha8Rng) -> [Vec<f64>; 2] {
    let (mut times, mut level) = ([Vec::new(), Vec::new()], 1.0);
    for _ in 0..rounds {
        for side in if rng.random() { [0, 1] } else { [1, 0] } {
            let factor = match noise {
                Noise::Spiky if rng.random_bool(0.1) => rng.random_range(1.1..1.6),
                Noise::Bimodal if rng.random_bool(0.3) => 1.08,
                Noise::Drifting => {
                    level *= 1.003 + 0.003 * normal(rng);
                    level
                }
                _ => 1.0,
            };
            times[side].push([1.0, ratio][side] * factor * (1.0 + 0.01 * normal(rng)));
        }
    }
    times
}

fn estimate([baseline, treatment]: &[Vec<f64>; 2], rounds: usize) -> Estimate {
    let trim = Pairing::Paired.trim_for(rounds);
    log_ratio(&baseline[..rounds], &treatment[..rounds], Pairing::Paired, trim).unwrap()
}

fn interval(times: &[Vec<f64>; 2], rounds: usize, inference: Inference) -> RatioInterval {
    RatioTest::from_log(&estimate(times, rounds), inference).ci.unwrap()
}

/// The interval at the first look that yields a verdict, or else at the end of the budget.
fn stop_early(times: &[Vec<f64>; 2], margin: Margin, inference: Inference) -> RatioInterval {
    let mut looks = (FIRST_LOOK..=times[0].len()).map(|rounds| interval(times, rounds, inference));
    let decided = looks.find(|&ci| Verdict::of(ci, margin) != Verdict::Inconclusive);
    let last = if inference == Inference::EarlyLook { Inference::LastLook } else { inference };
    decided.unwrap_or_else(|| interval(times, times[0].len(), last))
}

fn rate(label: &str, trials: u32, mut happens: impl FnMut(&mut ChaCha8Rng) -> bool) -> f64 {
    let mut rng = ChaCha8Rng::seed_from_u64(2013);
    let rate = (0..trials).filter(|_| happens(&mut rng)).count() as f64 / f64::from(trials);
    println!("{label}: {:.1}%", rate * 100.0);
    rate
}

/// The nominal 5%, plus three standard errors of the simulation.
fn allowed(trials: u32) -> f64 {
    ALPHA + 3.0 * (ALPHA * (1.0 - ALPHA) / f64::from(trials)).sqrt()
}

#[test]
fn fixed_runs_keep_false_alarms_and_coverage() {
    const TRIALS: u32 = 10_000;
    for noise in NOISES {
        for rounds in [3, 5, 10, 30, 100] {
            // The ratio scales out of the test, so a miss of 1.03 is also a false alarm at 1.
            let misses = rate(&format!("misses, {noise:?}, {rounds} rounds"), TRIALS, |rng| {
                !interval(&experiment(noise, 1.03, rounds, rng), rounds, Inference::Fixed)
                    .contains(Ratio(1.03))
            });
            assert!(misses <= allowed(TRIALS), "{noise:?}, {rounds}: {misses}");
        }
    }
}

/// Drift is left out: without rounds nothing cancels it, which is why it gets a warning.
#[test]
fn data_without_rounds_keep_false_alarms_and_coverage() {
    const TRIALS: u32 = 5000;
    for noise in [Noise::Normal, Noise::Spiky, Noise::Bimodal] {
        for (m, n) in [(5, 5), (10, 10), (10, 30), (30, 30)] {
            let misses = rate(&format!("misses, {noise:?}, {m} and {n} unpaired runs"), TRIALS, |rng| {
                let [baseline, treatment] = experiment(noise, 1.0, n, rng);
                let estimate =
                    log_ratio(&baseline[..m], &treatment, Pairing::Unpaired, Pairing::Unpaired.trim_for(m));
                estimate.unwrap().p(Inference::Fixed) < ALPHA
            });
            assert!(misses <= allowed(TRIALS), "{noise:?}, {m} and {n}: {misses}");
        }
    }
}

#[test]
fn looking_after_every_round_keeps_false_alarms() {
    const TRIALS: u32 = 1000;
    // Without a margin nothing but a false alarm ends an experiment, which is the hardest case.
    let margin = Margin::from_percent(0.0).unwrap();
    for noise in NOISES {
        for inference in [Inference::Sequential, Inference::EarlyLook] {
            let label = format!("false alarms, {noise:?}, {inference:?}, up to 200 rounds");
            let alarms = rate(&label, TRIALS, |rng| {
                !stop_early(&experiment(noise, 1.0, 200, rng), margin, inference).contains(Ratio(1.0))
            });
            assert!(alarms <= ALPHA, "{label}: {alarms}");
        }
    }
}

#[test]
fn a_last_look_finds_changes_that_the_sequence_misses() {
    let margin = Margin::from_percent(0.0).unwrap();
    let power = |inference| {
        rate(&format!("power for 0.35%, {inference:?}, up to 200 rounds"), 400, |rng| {
            stop_early(&experiment(Noise::Normal, 1.0035, 200, rng), margin, inference).low > Ratio(1.0)
        })
    };
    assert!(power(Inference::EarlyLook) > power(Inference::Sequential) + 0.15);
}

#[test]
fn the_interval_at_an_early_stop_covers_the_truth() {
    for noise in NOISES {
        for ratio in [1.0, 1.005, 1.01, 0.97] {
            let coverage = rate(&format!("coverage at the stop, {noise:?}, ratio {ratio}"), 1000, |rng| {
                stop_early(&experiment(noise, ratio, 200, rng), Margin::default(), Inference::Sequential)
                    .contains(Ratio(ratio))
            });
            assert!(coverage >= 1.0 - ALPHA, "{noise:?}, {ratio}: {coverage}");
        }
    }
}

#[test]
fn the_same_looks_break_a_fixed_interval() {
    let margin = Margin::from_percent(0.0).unwrap();
    let alarms = rate("false alarms of a fixed interval, up to 200 rounds", 500, |rng| {
        !stop_early(&experiment(Noise::Normal, 1.0, 200, rng), margin, Inference::Fixed).contains(Ratio(1.0))
    });
    assert!(alarms > 0.2, "{alarms}");
}

#[test]
fn trimming_keeps_power_under_spikes() {
    let power = |trim| {
        rate(&format!("power for 1%, Spiky, 30 rounds, trim {trim}"), 2000, |rng| {
            let [baseline, treatment] = experiment(Noise::Spiky, 1.01, 30, rng);
            log_ratio(&baseline, &treatment, Pairing::Paired, trim).unwrap().interval(Inference::Fixed)[0]
                > 0.0
        })
    };
    assert!(power(TRIM) > 0.6);
    assert!(power(0.0) < 0.2);
}

#[test]
fn the_detectable_effect_and_the_runs_needed_give_four_chances_in_five() {
    let pilot = estimate(&experiment(Noise::Normal, 1.0, 4000, &mut ChaCha8Rng::seed_from_u64(1)), 4000);
    // What 20 rounds give on average: 12 values kept, and their small-sample factor.
    let standard_error = pilot.standard_error * (200.0 * 13.0 / 12.0_f64).sqrt();
    let small = Estimate { value: 0.0, standard_error, df: 11.0 };
    for inference in [Inference::Fixed, Inference::Sequential] {
        let needed = small.runs_to_detect(0.005, 20, inference).unwrap() as usize;
        for (effect, rounds) in [(small.detectable(inference), 20), (0.005, needed)] {
            let power =
                rate(&format!("power for {effect:.4}, {inference:?}, {rounds} rounds"), 2000, |rng| {
                    interval(&experiment(Noise::Normal, effect.exp(), rounds, rng), rounds, inference).low
                        > Ratio(1.0)
                });
            assert!((0.74..0.86).contains(&power), "{inference:?}, {rounds}: {power}");
        }
    }
}

/// Rounds in random order, in which the command that starts pays `cost`. Gives the estimate after any number of them.
fn ordered(
    noise: Noise,
    ratio: f64,
    cost: f64,
    rounds: usize,
    rng: &mut ChaCha8Rng,
) -> impl Fn(usize) -> Estimate + use<> {
    let mut times = experiment(noise, ratio, rounds, rng);
    let was_first: Vec<bool> = (0..rounds).map(|_| rng.random()).collect();
    (0..rounds).for_each(|round| times[usize::from(!was_first[round])][round] *= cost);
    move |n| crossover(&times[0], &times[1], &was_first[..n]).unwrap_or_else(|_| estimate(&times, n))
}

#[test]
fn allowing_for_the_order_keeps_false_alarms() {
    for noise in NOISES {
        for rounds in [25, 100] {
            let misses = rate(&format!("misses, {noise:?}, {rounds} rounds, by order"), 5000, |rng| {
                ordered(noise, 1.0, 1.01, rounds, rng)(rounds).p(Inference::Fixed) < ALPHA
            });
            assert!(misses <= allowed(5000), "{noise:?}, {rounds}: {misses}");
        }
        let alarms = rate(&format!("false alarms, {noise:?}, by order, up to 200 rounds"), 1000, |rng| {
            let after = ordered(noise, 1.0, 1.01, 200, rng);
            (FIRST_LOOK..200).any(|n| after(n).p(Inference::EarlyLook) < ALPHA)
                || after(200).p(Inference::LastLook) < ALPHA
        });
        assert!(alarms <= allowed(1000), "{noise:?}: {alarms}");
    }
}

#[test]
fn the_cost_of_starting_a_round_takes_no_power() {
    let power = |cost| {
        rate(&format!("power for 0.5%, 80 rounds, the first paying {cost}"), 1000, |rng| {
            ordered(Noise::Normal, 1.005, cost, 80, rng)(80).interval(Inference::Fixed)[0] > 0.0
        })
    };
    // 0.5% is 2.9 standard errors of a trimmed mean here, which a normal table turns into 83%.
    assert!([1.0, 1.02].into_iter().all(|cost| (0.77..0.87).contains(&power(cost))));
}
