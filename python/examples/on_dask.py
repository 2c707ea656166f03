"""Archives a tree on Dask workers, checks the archive, and restores it."""

from distributed import Client, LocalCluster

import warpack.dask

if __name__ == "__main__":
    with LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        client = Client(cluster)
        summary = warpack.dask.create(client, "data.wpk", ["data"], level=9)
        warpack.dask.verify(client, "data.wpk")
        warpack.dask.extract(client, "data.wpk", "restored")
        print(f"archived {summary.entries} entries")
