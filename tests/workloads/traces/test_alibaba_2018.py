import tracemalloc
from random import Random

import pytest

from testbed import InputError, Result, simulate
from tests.workloads.traces import reading
from tests.workloads.traces.reading import plain
from workloads.traces.alibaba_2018 import stage_and_parents

HEADER = "task_name,instance_num,job_name,task_type,status,start_time,end_time,plan_cpu,plan_mem"
ROWS = [
    "J3_1_2,1,j_1,1,Terminated,1001,1030,200,1.5",
    "task_QUJD==,1,j_2,12,Terminated,1100,1107,5,0.1",
    "M1,2,j_1,1,Terminated,1000,1010,50,0.25",
    "M2,1,j_1,1,Terminated,1002,1002,100,0.5",
]


@pytest.fixture
def read(tmp_path):
    def read(rows, **settings):
        (tmp_path / "batch_task.csv").write_text("\n".join(rows) + "\n")
        return reading.read(tmp_path / "batch_task.csv", "alibaba-2018", **settings)

    return read


def test_jobs_become_dags_of_instances(read):
    scenario = read(ROWS)
    assert sorted((name, *rest) for name, _, *rest in plain(scenario)) == [
        ("j_1.1.1", 0, 10, 0.5, 250_000_000, ()),
        ("j_1.1.2", 0, 10, 0.5, 250_000_000, ()),
        ("j_1.2.1", 0, 0.5, 1, 500_000_000, ()),
        ("j_1.3.1", 0, 29, 2, 1_500_000_000, ("j_1.1.1", "j_1.1.2", "j_1.2.1")),
        ("j_2.task_QUJD==.1", 100, 7, 0.05, 100_000_000, ()),
    ]
    assert scenario.notes == ("batch_task.csv: took 2 jobs from 4 rows",)


def test_settings(read):
    scenario = read(ROWS, rate=0.5, max_instances=1, max_duration=20, min_duration=1, machine_memory="1 GB")
    assert sorted((t.arrival, t.duration, t.memory) for t in scenario.tasks) == [
        (0, 1, 5_000_000),
        (0, 10, 2_500_000),
        (0, 20, 15_000_000),
        (2, 7, 1_000_000),
    ]


@pytest.mark.parametrize(
    "rows",
    [
        ROWS[::-1],
        [HEADER, *ROWS],
        [
            "\ufeffBatch tasks",
            "",
            HEADER.replace("_", " ").title(),
            *(row + "\r" for row in ROWS),
            ",,,,,,,,",
        ],
        [row.replace(",", ";").replace(".", ",") for row in ROWS],
    ],
)
def test_files_as_people_save_them(read, rows):
    assert plain(read(rows)) == plain(read(ROWS))


@pytest.mark.parametrize(
    ("row", "why"),
    [
        ("R2_1,1,j_9,1,Failed,5,9,100,1", "with a task that is not Terminated"),
        ("R2_1,,j_9,1,Waiting,0,0,,", "with a task that is not Terminated"),
        ("R2_1,1,j_9,1,Terminated,5,9,,", "with an empty cell"),
        ("R2_1,1,j_9,1,Terminated,0,9,100,1", "with a time that is zero or out of order"),
        ("R2_1,1,j_9,1,Terminated,5,0,100,1", "with a time that is zero or out of order"),
        ("R2_1,1,j_9,1,Terminated,5,9,100,-1", "with an invalid instance count, CPU or memory"),
        ("R2_1,1,j_9,1,Terminated,5,9,100,101", "with an invalid instance count, CPU or memory"),
        ("R2_1,0,j_9,1,Terminated,5,9,100,1", "with an invalid instance count, CPU or memory"),
        ("R1,1,j_9,1,Terminated,5,9,100,1", "with a task listed twice"),
        ("R2_7,1,j_9,1,Terminated,5,9,100,1", "with a parent that is not in the file"),
        ("R2_1_2,1,j_9,1,Terminated,5,9,100,1", "whose tasks wait for each other"),
    ],
)
def test_one_unusable_row_skips_its_whole_job(read, row, why):
    scenario = read(["M1,1,j_9,1,Terminated,5,9,100,1", *ROWS, row])
    assert plain(scenario) == plain(read(ROWS))
    assert scenario.notes[0].endswith(f"from 6 rows; skipped 1 job {why}")


def test_a_name_cut_at_50_characters_loses_only_a_number_that_may_be_half():
    parents = tuple(map(str, range(10, 25)))
    listed = "_".join(parents)
    assert stage_and_parents(f"R1_{listed}_25") == ("1", parents)
    assert stage_and_parents(f"R99_{listed}_2") == ("99", parents)
    assert stage_and_parents(f"R1_5_{listed}_") == ("1", ("5", *parents))
    assert stage_and_parents(f"R1_{listed}_2") == ("1", (*parents, "2"))
    assert stage_and_parents("J4_2_3_Stg7") == ("4", ("2", "3"))


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (["M1,1,j_9,1,Running,5,9,100,1"], {}, "has no usable job; skipped 1 job with a task that is not"),
        ([*ROWS, "M1,1,j_9,1,Done,5,9,100,1"], {}, 'line 5: status: "Done" is none of Terminated, '),
        ([*ROWS, "M1,1,j_9,1,Terminated,soon,9,100,1"], {}, 'line 5: start_time: "soon" is not a number'),
        (
            [f"{name},9000,j_9,1,Terminated,5,9,100,1" for name in ("M1", "R2_1")],
            {"max_instances": 9000},
            "81,000,000 dependencies.*lower max_instances",
        ),
    ],
)
def test_refusals(read, rows, settings, message):
    with pytest.raises(InputError, match=message):
        read(rows, **settings)


def chains(count, usable_every=1):
    rows = [
        f"{name},1,j_{job},1,{'Failed' if job % usable_every else 'Terminated'},{job + 1},{job + 9},100,1"
        for job in range(count)
        for name in ("M1", "R2_1", "R3_2")
    ]
    Random(1).shuffle(rows)
    return rows


def test_a_sample_has_whole_jobs_chosen_by_the_seed_and_not_by_the_order(read):
    rows = chains(5000)
    sample = read(rows, jobs=200)
    assert len(sample.tasks) == 600
    assert sample.notes == ("batch_task.csv: took 200 jobs, drawn by the seed, from 15,000 rows",)
    assert plain(read(sorted(rows), jobs=200)) == plain(sample)
    assert 70 < sum(task.arrival < 2500 for task in sample.tasks) / 3 < 130
    assert len({t.job for t in sample.tasks} & {t.job for t in read(rows, jobs=200, seed=2).tasks}) < 30


def test_a_sample_is_full_though_most_jobs_are_unusable(read):
    assert len(read(chains(5000, usable_every=50), jobs=90).tasks) == 270


def test_memory_does_not_grow_with_the_file(tmp_path):
    peaks = []
    for count in (10, 4000, 40_000):
        (tmp_path / "t.csv").write_text("\n".join(chains(count)))
        tracemalloc.start()
        reading.read(tmp_path / "t.csv", "alibaba-2018", jobs=10)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]


def test_the_real_trace(shared_data):
    scenario = reading.read(shared_data / "alibaba-batch_task.csv", "alibaba-2018")
    assert scenario.notes[0].startswith("alibaba-batch_task.csv: took 332 jobs from 1,776 rows")
    assert len(scenario.tasks) == 9394  # the sum of min(instance_num, 20)


def test_the_real_traces_odd_jobs_run_and_are_stored(shared_data, tmp_path):
    scenario = reading.read(shared_data / "alibaba-batch_task-quirks.csv", "alibaba-2018", rate=0.1)
    assert "took 6 jobs from 714 rows; skipped 8 jobs with a task that is not Terminated" in scenario.notes[0]
    assert simulate(scenario, "tetris", out=tmp_path / "run").summary["done"] == len(scenario.tasks)
    assert plain(Result.load(tmp_path / "run").scenario) == plain(scenario)
