# For KubeRay 1.6 or later, which makes the cluster's token and keeps it in a Secret.
# Push the image of docker/Dockerfile where your cluster can pull it, name it below, and: kubectl apply -f rayjob.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: distac-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: distac
spec:
  entrypoint: distac train a3c CartPole-v1 --workers 4 --out /runs/job --resume
  backoffLimit: 5 # each try gets a new cluster, and goes on from the newest checkpoint
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    headGroupSpec: # the driver and the server run here
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
          containers:
            - name: ray-head
              image: &image distac:0.1.0
              resources:
                limits: {cpu: "2", memory: 4Gi}
              volumeMounts:
                - {name: runs, mountPath: /runs}
          volumes:
            - name: runs
              persistentVolumeClaim: {claimName: distac-runs}
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 1
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            securityContext: {runAsNonRoot: true, runAsUser: 1000}
            containers:
              - name: ray-worker
                image: *image
                resources:
                  limits: {cpu: "2", memory: 2Gi}
