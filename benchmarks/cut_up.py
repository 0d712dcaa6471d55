"""`ials`, made to run across the cluster on data that one task could hold."""

from recspark.models.factor.ials import ImplicitALS


class CutUp(ImplicitALS):
    def memory(self, n_users, n_items, n_ratings):
        """A little more than the 3 GB that benchmarks.scale gives a task."""
        return 3.3e9
