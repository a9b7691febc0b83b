"""What a task sees of its image."""

import shutil
import tarfile
from pathlib import Path


def link(target):
    return {"type": tarfile.SYMTYPE, "linkname": target}


def script(text):
    return {"content": f"#!/dev/applets/sh\n{text}\n".encode(), "mode": 0o755}


async def check_repeated_layer_is_on_top(node):
    a, b = node.layer({"file": "a"}), node.layer({"file": "b", "other": "!"})
    assert await node.shell("cat /file /other", [a, b, a]) == "a!"


async def check_120_layers_under_a_long_path(node):
    under = "/".join(["long,path:" * 20] * 3)
    layers = [node.layer({f"d/{number}": "", "top": str(number)}, under) for number in range(120)]
    assert await node.shell("ls /d | wc -l; cat /top", layers) == "120\n119"


async def check_implied_directory_keeps_its_mode(node):
    layers = [node.layer({"tmp": {"type": tarfile.DIRTYPE, "mode": 0o1777}}), node.layer({"tmp/x": ""})]
    assert await node.shell("touch /tmp/y; stat -c %a /tmp; ls /tmp", layers, user="1000") == "1777\nx\ny\n"


async def check_writes_are_private(node):
    layer = node.layer({"kept": "old", "deleted": "here"})
    assert await node.shell("printf new >/kept; rm /deleted; touch /tmp/made; cat /kept", [layer]) == "new"
    assert await node.shell("cat /kept /deleted; ls /tmp", [layer]) == "oldhere"


async def check_layers_may_go_once_run_returns(node):
    layer = node.layer({"file": "x"})
    await node.shell("cat /file", [layer])
    shutil.rmtree(layer)


async def check_the_images_programs_come_first(node):
    layer = node.layer({"bin": link("/usr/bin"), "usr/bin/ls": script("echo own; whoami 2>&- || :")})
    assert (await node.command(["ls"], [layer], env=["PATH=/bin"])).output == "own\n"
    assert (await node.command(["./ls"], [layer], workdir="/bin")).output == "own\n"


async def check_program_sees_its_own_name(node):
    busybox = {"content": Path(shutil.which("busybox")).read_bytes(), "mode": 0o755}
    layer = node.layer({"bin/sh": busybox})
    result = await node.command(["sh", "-c", "echo $$ $0; readlink /proc/1/exe; :"], [layer])
    assert result.output == "1 sh\n/bin/sh\n"


async def check_arguments_and_environment_stay_text(node):
    text = "$(echo x) `y` \"z' ; \\n *"
    assert (await node.command(["printf", "%s", text])).output == text
    for name in ("PLAIN", "discovery.type"):
        result = await node.command(["env"], env=[f"{name}=overridden", f"{name}={text}"])
        assert [line for line in result.output.splitlines() if name in line] == [f"{name}={text}"]


async def check_user_and_workdir(node):
    layer = node.layer(
        {"etc/passwd": "app:x:1000:2000::/home/app:/bin/sh\n", "etc/group": "video:x:44:app\n"}
    )
    output = await node.shell("id -u; id -G; echo $HOME; pwd", [layer], user="app", workdir="/srv/new")
    assert output == "1000\n2000 44\n/home/app\n/srv/new\n"


async def check_image_with_a_link_for_dev_is_refused(node):
    result = await node.command(["true"], [node.layer({"dev": link("/elsewhere")})])
    assert result.status == "failed"
    assert "/dev" in result.reason
