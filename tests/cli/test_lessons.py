"""The commands for a file of lessons."""


def test_the_exit_code_of_diff_tells_a_difference_from_an_error(cli, make_machine, tmp_path):
    make_machine(agent="support").learnings.add("Be brief.")
    file, elsewhere = tmp_path / "lessons.yaml", ("--storage", tmp_path / "production")

    assert cli("lessons", "dump", file).startswith("Wrote 1 lesson to")
    assert cli("lessons", "diff", file) == "Lessons of support: no differences; 1 unchanged.\n"
    assert "There is no store" in cli.refusal("lessons", "diff", file, *elsewhere)
    assert "add 1" in cli("lessons", "sync", file, *elsewhere)

    file.write_text(file.read_text().replace("brief", "kind"))
    [change] = cli.json("lessons", "diff", file, *elsewhere, code=3)["changes"]
    assert change["fields"] == {"text": ["Be brief.", "Be kind."]}
    file.write_text(file.read_text().replace("Be kind.", "no"))
    assert "`text`: It must be text" in cli.refusal("lessons", "diff", file, *elsewhere)


def test_a_command_asks_for_the_agent_or_the_app_where_it_matters(cli, make_machine, tmp_path):
    make_machine(agent="support").learnings.add("Be brief.")
    make_machine(agent="sales", mask=lambda _, text: text).learnings.add("Be bold.")
    file = tmp_path / "lessons.yaml"

    assert "Give --agent" in cli.refusal("lessons", "dump", file)
    assert cli.json("lessons", "dump", file, "--agent", "sales") == {"lessons": 1, "left_out": []}
    assert "Give --machine" in cli.refusal("lessons", "sync", file)
