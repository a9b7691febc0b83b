from controller.self_scheduling import SelfScheduling


class Cloudfit(SelfScheduling):
    """Each node shuffles the shared list of tasks and runs its first new one (CloudFIT)."""
