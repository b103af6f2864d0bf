use gimbal_results::import::{Decimal, ImportOptions};
use gimbal_results::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{assert_refused, assert_warns, import, import_some, rows};

const CLEAN: &str = "benchmark,treatment,value\nlua,O2,1234.5\nlua,O3,0.25\nlua,O2,7\n";
const HEADER: &str = "benchmark,treatment,value\n";

fn with(text: &str, options: ImportOptions) -> Result<DataSet, String> {
    import_some(&[("t.csv", text.as_bytes())], 1, &options)
}

fn values(delimiter: char, fields: &[&str], decimal: Option<Decimal>) -> Result<Vec<f64>, String> {
    let body: String = fields.iter().map(|field| format!("a{delimiter}\"{field}\"\n")).collect();
    let data =
        with(&format!("treatment{delimiter}value\n{body}"), ImportOptions { decimal, ..Default::default() })?;
    Ok(rows(&data).iter().map(|row| row.2).collect())
}

#[test]
fn a_table_as_people_save_it_reads_like_a_clean_one() {
    let utf16: Vec<u8> =
        format!("\u{feff}{}", CLEAN.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', ";").replace('.', ","),
        format!("sep=;\n{}", CLEAN.replace(',', ";").replace("1234.5", "1.234,5").replace("0.25", "0,25")),
        format!("Results, \"final; value\nTreatment,see below\n,,\n\n{CLEAN}"),
        CLEAN.replace('\n', "\n\n , ,\n"),
        CLEAN.replace(',', " , ").replace("O3", "\"O3\""),
        CLEAN.replace(HEADER, " Benchmark,TREATMENT,Value (ms)\n").replace("lua,O2,7", "LUA,o2,7"),
        CLEAN.replace("1234.5", "\"1,234.5\"").replace("0.25", "2.5E-1"),
        CLEAN.replace("1234.5", "1\u{a0}234.5"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace("lua,O3", &format!("# a note, with, commas\n{HEADER}lua,O3")),
        "| benchmark | treatment | value |\n|---|---|--:|\n| lua | O2 | 1234.5 |\n| lua | O3 | 0.25 |\n| lua | O2 | 7 |".into(),
        "\"\",\"value\",\"treatment\",\"benchmark\"\n1,1234.5,O2,lua\n2,0.25,O3,lua\n3,7,O2,lua".into(),
    ];
    for bytes in variants.map(String::into_bytes).into_iter().chain([utf16]) {
        let shown = String::from_utf8_lossy(&bytes);
        let data = import("t.csv", &bytes).unwrap_or_else(|error| panic!("{error}\n{shown}"));
        assert_eq!(rows(&data), [("lua", "O2", 1234.5), ("lua", "O3", 0.25), ("lua", "O2", 7.0)], "{shown}");
    }
}

#[test]
fn the_whole_column_decides_the_decimal_mark() {
    assert_eq!(values(';', &["1,234", "0,987"], None), Ok(vec![1.234, 0.987]));
    assert_eq!(values(';', &["1,234", "2,345"], None), Ok(vec![1.234, 2.345]));
    assert_eq!(values(',', &["1,234", "987.5"], None), Ok(vec![1234.0, 987.5]));
    assert_eq!(values(',', &["1.234", "987"], None), Ok(vec![1.234, 987.0]));
    assert_eq!(values(';', &["1.234", "987"], Some(Decimal::Comma)), Ok(vec![1234.0, 987.0]));
    assert_refused(values(';', &["987", "1.234"], None), "`1.234` on line 3 is ambiguous");
    assert_refused(values(';', &["1.234", "0,5"], None), "ambiguous");
    assert_refused(values('\t', &["1,234", "2,345"], None), "--decimal");
    assert_refused(values(';', &["1,5", "2.5"], None), "decimal marks are mixed");
    assert_refused(values(';', &["1,5"], Some(Decimal::Point)), "does not have the decimal mark");
}

#[test]
fn a_bad_row_is_named_by_its_line() {
    let cases = [
        ("lua,O2,fast", "line 7: `fast` in column `value` is not a number"),
        ("lua,O2,inf", "line 7: `inf`"),
        ("lua,O2,1,5", "line 7: it has more fields"),
        ("Total,,9", "line 7: column `treatment` is empty"),
        ("\"lua,O2,1\nlua,O2,2", "line 7: a quotation mark is not closed"),
    ];
    for (row, message) in cases {
        assert_refused(import("t.csv", format!("Title\n{CLEAN}\n{row}\n")), message);
    }
    assert_refused(import("t.csv", b"benchmark,treatment,value\ncaf\xe9,a,1\n"), "line 2 is not UTF-8");
    assert_refused(import("t.csv", HEADER), "holds no runs");
}

#[test]
fn a_doubtful_header_is_refused() {
    assert_refused(
        import("t.csv", "benchmark,time,tune\na,1,b\n"),
        "`benchmark`, `time`, `tune`; name the right one with --value",
    );
    assert_refused(import("t.csv", "benchmark,config,value\na,b,1\n"), "--treatment");
    assert_refused(import("t.csv", "treatment,value,value\na,1,2\n"), "`value` is ambiguous");
    assert_refused(import("t.csv", "command,mean,stddev\na,1,2\n"), "--export-json");
}

#[test]
fn nothing_is_dropped_merged_or_pooled_silently() {
    assert_warns(&import("t.csv", format!("{CLEAN}lua,O2,NA\n")).unwrap(), "line 5 has no value");
    let cased = format!("{HEADER}a,-Os,1\na,-OS,2\n");
    assert_warns(&import("t.csv", &cased).unwrap(), "`-Os` and `-OS`");
    let apart = with(&cased, ImportOptions { case_sensitive: true, ..Default::default() }).unwrap();
    assert_eq!(rows(&apart), [("a", "-Os", 1.0), ("a", "-OS", 2.0)]);
    let data = import("t.csv", "treatment,value,machine,nth\na,1,x,1\na,2,x,2\na,3,y,3\na,4,y,4\n").unwrap();
    assert_warns(&data, "column `machine` are pooled");
    assert_eq!(data.warnings.len(), 1);
}

#[test]
fn times_in_several_units_are_converted_to_the_first() {
    let data = import("t.csv", "treatment,value,unit\na,500,ms\na,2,s\na,250 us,\n").unwrap();
    for (row, expected) in rows(&data).iter().zip([500.0, 2000.0, 0.25]) {
        assert!((row.2 - expected).abs() < 1e-9, "{row:?}");
    }
    assert_eq!(metrics_of(&data.runs).len(), 1);
}

#[test]
fn files_without_a_treatment_column_are_the_treatments() {
    let files: [(&str, &[u8]); 2] = [("old/t.csv", b"value\n1\n"), ("new/t.csv", b"value\n2\n")];
    let data = import_some(&files, 2, &ImportOptions::default()).unwrap();
    assert_eq!(rows(&data), [("benchmark", "old", 1.0), ("benchmark", "new", 2.0)]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_export_reads_back_exactly(
        names in proptest::collection::vec("[-=+@'#\"aAé,;|]([ \n\taA,\"']{0,3}[b\"])?", 2..6),
        value in 1e-9..1e12,
        last_look in proptest::option::of(prop_oneof![Just(LastLook::Reserved), Just(LastLook::Taken)]),
    ) {
        let run = |(name, round): (&String, u32)| Run {
            round: Some(round),
            order: Some(round % 2),
            ..Run::new(Cell::new(name, name).on("ppc", EngineKind::Native), [(Metric::Cpu, value)].into())
        };
        let mut data = DataSet { runs: names.iter().zip(0..).map(run).collect(), ..DataSet::default() };
        (data.design.stopping, data.design.last_look) = (Stopping::Sequential, last_look);
        let text = export::csv(&data, data.runs.iter().map(|run| (run, Some(&Metric::Cpu))));
        prop_assert_eq!(import("t.csv", text), Ok(data));
    }

    #[test]
    fn no_text_makes_a_reader_panic(
        start in prop_oneof![Just(""), Just(HEADER), Just("BenchmarkA 1 2 ns/op\n"), Just("{\"results\":["), Just("[["), Just("{\"iters\":[")],
        rest in "([0-9,.;\"\n\r\t e:µ−\\]\\[{}-]|NaN|Benchmark|value|\u{feff}){0,40}",
    ) {
        if let Ok(data) = import("t", format!("{start}{rest}")) {
            prop_assert!(data.runs.iter().flat_map(|run| run.metrics.iter()).all(|(_, value)| value.is_finite()));
        }
    }
}
