from helpers.builders import CAMERA, make_scene
from latentnav.evaluation.agents import AgentSpec
from latentnav.evaluation.runner import evaluate_agent, evaluate_suites, generate_suite_scenes
from latentnav.task.scripted_agents import GoalSeekingAgent


def test_generate_suite_scenes_is_prefix_stable_and_seed_dependent():
    scenes = generate_suite_scenes("blocked", 4, seed=0)
    assert scenes[:2] == generate_suite_scenes("blocked", 2, seed=0)
    assert len({scene.goal for scene in scenes + generate_suite_scenes("blocked", 4, seed=1)}) == 8


def test_evaluate_agent_cycles_through_scenes_with_distinct_seeds():
    scenes = [make_scene(id="near", goal=(0.6, 0)), make_scene(id="far", time_limit=1)]
    episode_metrics = evaluate_agent(
        AgentSpec(GoalSeekingAgent, CAMERA), scenes, 3, seed=0, description="blind"
    )
    outcomes = [(metrics.scene, metrics.outcome) for metrics in episode_metrics]
    assert outcomes == [("near", "success"), ("far", "timeout"), ("near", "success")]
    assert (episode_metrics[0].trajectory[2] != episode_metrics[2].trajectory[2]).any()


def test_evaluate_suites_matches_separate_evaluation():
    suites = {
        "a": [make_scene(goal=(0.6, 0)), make_scene(time_limit=1)],
        "b": [make_scene(time_limit=0.5)],
    }
    combined = evaluate_suites(GoalSeekingAgent, CAMERA, suites, seed=3, description="blind")
    for name, scenes in suites.items():
        separate = evaluate_agent(
            AgentSpec(GoalSeekingAgent, CAMERA), scenes, len(scenes), seed=3, description=name
        )
        assert [metrics.to_dict() for metrics in combined[name]] == [
            metrics.to_dict() for metrics in separate
        ]
