//! The stopping rule and the gate.

use gimbal_report::{GateOutcome, Method, outlook};
use gimbal_results::{Cell, DataSet, Metric, RunFailure, Stopping};
use gimbal_stats::Verdict;

use crate::{CYCLES, analyzed, data, noisy, pair, series, timed};

fn decided(data: &DataSet, gate: Option<f64>) -> bool {
    outlook(&data.runs, &data.design, gate).decided.contains("lua")
}

fn sequential(mut data: DataSet) -> DataSet {
    data.design.stopping = Stopping::Sequential;
    data
}

#[test]
fn the_rule_waits_for_its_first_look() {
    assert!(!decided(&timed(2.0, 0.01, 9), None) && decided(&timed(2.0, 0.01, 10), None));
    assert!(!decided(&timed(0.5, 0.01, 29), None) && decided(&timed(0.5, 0.01, 30), None));
    assert!(!decided(&pair(&CYCLES, &[5.0; 29], &[5.0; 29]), Some(0.0)));
    assert!(decided(&pair(&CYCLES, &[5.0; 30], &[5.0; 30]), Some(0.0)));
    assert!(!decided(&DataSet::default(), None));
}

#[test]
fn the_rule_stops_exactly_when_the_report_has_a_verdict() {
    let mut fixed_was_sooner = false;
    for rounds in 10..150 {
        let data = timed(1.02, 0.05, rounds);
        let (fixed, reported) = (analyzed(&data), analyzed(&sequential(data.clone())));
        let (fixed, reported) = (&fixed.comparisons[0], &reported.comparisons[0]);
        assert_eq!(decided(&data, None), reported.verdict != Verdict::Inconclusive);
        assert!(
            reported.sequential && reported.p > fixed.p && reported.ci.unwrap().low < fixed.ci.unwrap().low
        );
        fixed_was_sooner |= fixed.verdict != reported.verdict;
    }
    assert!(fixed_was_sooner && decided(&timed(1.02, 0.05, 150), None));
}

#[test]
fn a_budget_that_ends_before_the_first_look_costs_nothing() {
    let analysis = analyzed(&sequential(timed(2.0, 0.01, 3)));
    assert_eq!(
        (analysis.comparisons[0].verdict, analysis.comparisons[0].sequential),
        (Verdict::Slower, false)
    );
}

#[test]
fn the_rule_goes_on_while_the_interval_spans_the_gate() {
    let data = timed(1.1, 0.02, 30);
    assert!(decided(&data, Some(2.0)) && !decided(&data, Some(10.0)) && decided(&data, Some(20.0)));
}

#[test]
fn the_gate_fails_only_a_shown_slowdown_beyond_its_limit() {
    let gate = |ratio, noise, percent| {
        let gate = analyzed(&timed(ratio, noise, 20)).gate(percent);
        (gate.passed(), gate.messages.concat())
    };
    let (passed, message) = gate(1.1, 0.01, 5.0);
    assert!(!passed && message.contains("slower by more than the 5% allowed"), "{message}");
    assert_eq!(gate(1.1, 0.01, 15.0), (true, String::new()));
    assert_eq!(gate(0.5, 0.01, 0.0), (true, String::new()));
    let (passed, message) = gate(1.02, 0.5, 1.0);
    assert!(passed && message.contains("cannot rule out"), "{message}");
}

#[test]
fn the_gate_is_exact_on_exact_counts() {
    let passes = |old, new| analyzed(&pair(&CYCLES, &[old; 2], &[new; 2])).gate(5.0).passed();
    assert!(passes(100.0, 105.0) && !passes(100.0, 106.0) && !passes(0.0, 1.0) && passes(0.0, 0.0));
}

#[test]
fn a_chance_finding_among_many_benchmarks_does_not_fail_the_gate() {
    let marginal = pair(&Metric::Wall, &[1.0; 3], &[1.04, 1.06, 1.08]);
    assert!(!analyzed(&marginal).gate(1.0).passed());
    let unchanged = |i: u32| {
        [("old", i), ("new", i + 20)]
            .map(|(name, stream)| series(&i.to_string(), name, &Metric::Wall, &noisy(1.0, 0.01, 3, stream)))
    };
    let analysis = analyzed(&data([marginal.runs].into_iter().chain((0..9).flat_map(unchanged))));
    assert!(analysis.gate(1.0).passed() && analysis.text().contains("slower (not after Holm)"));
}

/// Every `spacing`-th run of the treatment, from the `first`, takes three times as long.
fn with_tail(typical: f64, noise: f64, rounds: u32, first: usize, spacing: usize) -> DataSet {
    let mut new = noisy(typical, noise, rounds, 2);
    new.iter_mut().skip(first).step_by(spacing).for_each(|time| *time *= 3.0);
    pair(&Metric::Wall, &noisy(1.0, noise, rounds, 1), &new)
}

#[test]
fn a_slowdown_in_the_tail_fails_the_gate_whatever_the_typical_run_does() {
    for (typical, noise) in [(1.0, 0.02), (1.0, 0.0), (0.95, 0.01), (1.01, 0.002)] {
        let analysis = analyzed(&with_tail(typical, noise, 210, 0, 7));
        let comparison = &analysis.comparisons[0];
        // One run in seven takes three times as long: 9/7.
        assert!((comparison.ratio.unwrap().0 / typical - 9.0 / 7.0).abs() < 0.01, "{comparison:?}");
        assert_eq!((comparison.test, analysis.gate(5.0).outcome), (Method::TailT, GateOutcome::Failed));
    }
}

#[test]
fn the_rule_does_not_clear_a_treatment_whose_tail_has_begun_to_show() {
    for typical in [1.0, 0.95] {
        let stop = (10..200)
            .map(|rounds| sequential(with_tail(typical, 0.002, rounds, 25, 7)))
            .find(|data| decided(data, None));
        assert_eq!(analyzed(&stop.unwrap()).comparisons[0].verdict, Verdict::Slower);
    }
}

#[test]
fn disturbances_of_both_sides_cost_no_power() {
    let mut data = with_tail(1.01, 0.005, 40, 3, 10);
    data.runs[..40].iter_mut().step_by(10).for_each(|run| run.metrics = [(Metric::Wall, 3.0)].into());
    let comparison = &analyzed(&data).comparisons[0];
    assert_eq!((comparison.verdict, comparison.test), (Verdict::Slower, Method::TrimmedPairedT));
}

#[test]
fn equivalence_takes_enough_rounds_to_have_seen_a_tail() {
    let comparison = |rounds| analyzed(&timed(1.0, 0.001, rounds)).comparisons.remove(0);
    assert_eq!((comparison(19).verdict, comparison(19).runs_needed), (Verdict::Inconclusive, Some(20)));
    assert_eq!(comparison(20).verdict, Verdict::Equivalent);
}

#[test]
fn a_gate_that_could_not_test_does_not_pass() {
    let outcome = |data: &DataSet| analyzed(data).gate(5.0).outcome;
    assert_eq!(outcome(&pair(&Metric::Wall, &[1.0], &[1.0])), GateOutcome::Untested);
    assert_eq!(outcome(&pair(&Metric::Wall, &[1.0, 1.2], &[2.5, 1.5])), GateOutcome::Untested);
    let apart = data([
        series("a", "old", &Metric::Wall, &[1.0, 1.1]),
        series("b", "new", &Metric::Wall, &[9.0, 9.1]),
    ]);
    assert_eq!(outcome(&apart), GateOutcome::Untested);
    let mut partly = timed(1.0, 0.01, 10);
    partly.runs.extend(series("b", "old", &Metric::Wall, &[1.0]));
    partly.failures.push(RunFailure {
        cell: Cell::new("b", "new"),
        seed: None,
        round: None,
        message: "crash".into(),
    });
    assert_eq!(outcome(&partly), GateOutcome::Failed);
    partly.failures.clear();
    partly.runs.extend(series("b", "new", &Metric::Wall, &[100.0]));
    assert_eq!(outcome(&partly), GateOutcome::Untested);
}

/// The command that starts pays 2%, and that is the baseline in three rounds of five.
#[test]
fn the_cost_of_starting_a_round_is_no_difference_between_the_commands() {
    let mut data = timed(1.003, 0.001, 80);
    for run in &mut data.runs {
        let is_first = (run.round.unwrap() % 5 < 2) == (run.cell.treatment == "new");
        let cost = if is_first { 1.02 } else { 1.0 };
        run.metrics = [(Metric::Wall, run.metrics.get(&Metric::Wall).unwrap() * cost)].into();
        run.order = Some(u32::from(!is_first));
    }
    let ci = analyzed(&data).comparisons[0].ci.unwrap();
    assert!(1.002 < ci.low.0 && ci.high.0 < 1.004, "{ci:?}");
}
