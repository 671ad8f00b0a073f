//! What a user would run in place of harness.

use anyhow::Result;

use super::stopwatch::{Desk, Taken};

const LOCKED_DOWN: &str = "podman --runtime runc run --rm --network none --read-only --cap-drop all --user 65534 \
    --security-opt no-new-privileges --memory 512m --pids-limit 128 --ulimit nofile=1024:1024 --ulimit nproc=4096:4096 \
    --log-driver none --tmpfs /tmp -w /w --entrypoint python3";
const PYTEST: &str = "-m pytest -q -p no:cacheprovider";

fn shell(desk: &mut Desk<'_>, name: &str, script: &str) -> Result<()> {
    let image = desk.output("image build --sandbox podman")?;
    let script = script.replace("IMAGE", image.trim());
    desk.measure(name, |desk| Ok(Taken { kilobytes: None, ..desk.once(desk.tool("sh").args(["-c", &script]))? }))
}

pub fn one_run_of_the_suite(desk: &mut Desk<'_>) -> Result<()> {
    shell(desk, "baseline: pytest, once", &format!("{LOCKED_DOWN} -v \"$PWD/input/base:/w:ro\" IMAGE {PYTEST}"))
}

/// xargs ends with 123 where tests fail.
pub fn a_container_for_each_student(desk: &mut Desk<'_>) -> Result<()> {
    let mounts = "-v \"$PWD/submissions/@:/w:ro\" -v \"$PWD/tests:/tests:ro\"";
    let script =
        format!("cd input; ls submissions | xargs -P4 -I@ {LOCKED_DOWN} {mounts} IMAGE {PYTEST} /tests; [ $? = 123 ]");
    shell(desk, "baseline: a container each", &script)
}

pub fn drain3(desk: &mut Desk<'_>) -> Result<()> {
    let script = "import drain3, fileinput, glob; miner = drain3.TemplateMiner()\n\
        for line in fileinput.input(glob.glob('input/*')): miner.add_log_message(line)";
    desk.measure("baseline: Drain3", |desk| desk.once(desk.tool(&desk.args.python).args(["-c", script])))
}
