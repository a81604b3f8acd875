"""Log a run to MLflow, through the callback. Needs `pip install mlflow`; MLFLOW_TRACKING_URI says where it goes."""

import mlflow

import distac


class LogToMlflow:
    started = False

    def __call__(self, progress):
        if not self.started:
            mlflow.log_params(progress.config)
            self.started = True
        mlflow.log_metrics(progress.metrics, step=progress.metrics["steps"])


if __name__ == "__main__":
    with mlflow.start_run() as tracked:
        run = distac.train("a2c", "CartPole-v1", callback=LogToMlflow(), steps=30_000)
        mlflow.log_artifacts(run.path)
    print("score:", mlflow.get_run(tracked.info.run_id).data.metrics["return"])
