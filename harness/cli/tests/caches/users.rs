//! The two levels of trust, with real user ids.

use crate::project::Ended;
use crate::{Cached, PRELUDE, Stats};

/// `as ID COMMAND` runs a command as that user, who has the folder `ID`. No such account need exist.
const USERS: &str = r#"set -e
trap 'chown -R "${SUDO_UID:-0}" ..' EXIT
as() { id=$1; shift; setpriv --reuid "$id" --regid "$id" --clear-groups env "$@"; }
ada=61001 bob=61002
chown 0 . .. program; touch stats.json; chown 0 stats.json; chmod 666 stats.json
for id in $ada $bob; do mkdir -p $id; chown -R $id $id; done
"#;

impl Cached {
    /// Runs a script as root. Its files are given back afterwards, so it must hold a whole test.
    #[track_caller]
    fn as_root(&self, script: &str) -> Ended {
        self.write("as-root.sh", &format!("{PRELUDE}{USERS}{script}"));
        self.run(
            r#"[ "$(id -u)" = 0 ] && exec env -u SUDO_UID sh as-root.sh
               sudo -n true || { echo "these tests need root, or sudo without a password" >&2; exit 1; }
               sudo -n env "PATH=$PATH" sh as-root.sh"#,
        )
    }

    /// Runs the steps as root in one script. Each ends with a run of the program, which must be warm or not.
    #[track_caller]
    fn expect_warmth(&self, steps: &[(&str, bool)]) -> Ended {
        let lines =
            steps.iter().zip(0..).map(|((step, _), number)| format!("{step}\ncp stats.json {number}.json\n"));
        let ended = self.as_root(&lines.collect::<String>());
        assert_eq!(ended.stdout, self.expected.repeat(steps.len()));
        for (&(step, is_warm), number) in steps.iter().zip(0..) {
            let stats = Stats::parse(&self.read(&format!("{number}.json")));
            assert!(
                if is_warm { stats.is_warm() } else { stats.hits == 0 },
                "{step}: {stats:?}\n{}",
                ended.stderr
            );
        }
        ended
    }
}

#[test]
fn roots_files_serve_everyone_and_a_users_serve_that_user_alone() {
    let cached = Cached::native();
    let ended = cached.expect_warmth(&[
        ("./program", false),
        ("as $ada ./program", true),
        ("as $bob GIMBAL_CODE_CACHE=$bob/cache GIMBAL_SYSTEM_CODE_CACHE=cache ./program", true),
        ("as $ada GIMBAL_SEED=1 ./program", false),
        ("export GIMBAL_CODE_CACHE=$ada/cache; as $ada ./program", false),
        ("as $ada ./program", true),
        ("chmod -R go+rX $ada; as $bob ./program", false),
        ("./program", false),
        // The file is judged as well as its folder.
        ("export GIMBAL_CODE_CACHE=cache; chown $ada cache/*; as $bob ./program", false),
        ("./program", false),
        ("as $bob ./program", true),
        // A program that only root may read is not given away.
        ("rm cache/*; chmod 711 program; ./program", false),
        ("as $ada ./program", false),
    ]);
    ended.says("GIMBAL_CODE_CACHE is refused, as someone other than you and root can change `61001`");
    assert!(cached.files("61002/cache").is_empty());
}

#[test]
fn whatever_someone_less_privileged_can_write_is_refused() {
    let cached = Cached::native();
    cached.expect_warmth(&[
        ("export GIMBAL_CODE_CACHE=top/cache; ./program", false),
        ("chmod 1777 top; ./program", true),
        ("chmod 0777 top; chmod -t top; ./program", false),
        ("chmod 775 top; ./program", false),
        ("chmod 1777 top; chown $ada top; ./program", false),
        ("chown 0 top; chmod 1777 top/cache; ./program", false),
        ("chmod -t,go-w top/cache; ./program", true),
        ("chmod g+w top/cache/*; gimbal cache list | grep -q ^untrusted; ./program", false),
        ("chmod o+w top/cache/*; as $ada ./program", false),
        ("chmod o-w top/cache/*; as $ada ./program", true),
        ("ln -s cache top/link; GIMBAL_CODE_CACHE=top/link ./program", true),
        ("chown -h $ada top/link; GIMBAL_CODE_CACHE=top/link ./program", false),
        ("ln -s ../top/cache $ada/link; GIMBAL_CODE_CACHE=$ada/link ./program", false),
    ]);
}

#[test]
fn a_set_uid_program_ignores_the_variables() {
    let cached = Cached::native();
    let ended = cached.as_root(
        "chmod u+s program; cp $(command -v id) id; chmod u+s id
         [ $(as $ada ./id -u) = 0 ] || { echo 'TMPDIR must allow set-uid programs' >&2; exit 1; }
         as $ada ./program; as $ada GIMBAL_CODE_REPLAY=missing ./program",
    );
    assert_eq!((ended.stdout, ended.stderr), (cached.expected.repeat(2), String::new()));
    assert!(!cached.path("cache").exists());
}

#[test]
fn root_publishes_a_users_file_without_running_anything() {
    let cached = Cached::native();
    cached.expect_warmth(&[
        ("cp program $ada/; chown $ada $ada/program; as $ada GIMBAL_CODE_CACHE=$ada/cache $ada/program", false),
        (
            "export GIMBAL_CODE_CACHE=$bob/cache; cp \"$(command -v gimbal)\" .
             as $ada ./gimbal cache publish $ada/cache 2> not-root || echo $? >> statuses
             gimbal cache publish $ada/cache > her-module || echo $? >> statuses
             gimbal cache publish $ada/cache --module program --to $ada/public 2> her-folder || echo $? >> statuses
             as $bob GIMBAL_CODE_CACHE=$bob/before ./program",
            false,
        ),
        (
            "strace -f -o trace -e trace=execve,execveat gimbal cache publish $ada/cache --module program >&2
             gimbal cache publish $ada/cache --trust-module --to vouched >&2
             as $bob ./program a 3",
            true,
        ),
        ("GIMBAL_CODE_CACHE=cache ./program", true),
    ]);
    assert_eq!(cached.read("statuses"), "2\n1\n2\n");
    assert!(cached.read("not-root").contains("publish as root"));
    assert!(cached.read("her-module").contains("--trust-module"));
    assert!(cached.read("her-folder").contains("someone other than root"));
    assert_eq!(cached.read("trace").matches("execve").count(), 1);
    assert!(cached.files("61002/cache").is_empty() && !cached.path("61001/public").exists());
}

#[test]
fn what_is_published_is_readable_by_all_and_so_must_its_module_be() {
    let cached = Cached::native();
    let ended = cached.as_root(
        "./program >&2; chmod 711 program; gimbal cache publish || echo status $?; ls system | wc -l
         chmod 755 program; rmdir system; (umask 077; gimbal cache publish >&2); stat -c %a system system/*",
    );
    assert!(
        ended.says("not everyone may read").stdout.ends_with("status 1\n0\n755\n644\n"),
        "{}",
        ended.stdout
    );
}

#[test]
fn a_file_with_right_checksums_and_other_code_is_not_published() {
    let cached = Cached::native();
    let runtime = concat!(env!("CARGO_MANIFEST_DIR"), "/../../runtime");
    cached.write("forge.c", include_str!("forge.c"));
    cached.stats("GIMBAL_INTERVAL_MS=0 ./program");
    let arch = format!("-DGIMBAL_ARCH='\"arch/{}.h\"'", crate::host());
    cached.run(&format!("cc -D_GNU_SOURCE {arch} -I '{runtime}' forge.c -o forge; ./forge cache/*"));
    assert_eq!(cached.list("cache")[0]["state"], "sound");
    let ended = cached.as_root("gimbal cache publish cache || echo status $?");
    ended.says("forged").says("is not what").says("0 of 1 file published").says("status 1");
    assert!(cached.files("system").is_empty());
}
