# Qualifies one GPU node. UNTRIED: it has not been run on a cluster.
#
# Set the image, the node, and the number of GPUs in both places. Then:
#   kubectl create -f deploy/job.yaml
#
# The log ends with the report. Act on its "verdict": "fail" is a fault, and "busy" means that a GPU was too full to
# test. The Job fails for both. If the image has the libraries, add --require=blas,collectives,compiler.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: reprise-conformance-
spec:
  backoffLimit: 0 # a node that fails once has failed
  activeDeadlineSeconds: 1800
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      nodeSelector:
        kubernetes.io/hostname: NODE
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: conformance
          image: registry.example.com/reprise:latest
          args: [conformance, --min-devices=1, --soak=1m, --json, --host=$(NODE_NAME)]
          env: # a pod's own host name is not the node's
            - name: NODE_NAME
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
          terminationMessagePolicy: FallbackToLogsOnError # kubectl describe then shows why it failed
          resources:
            limits: { nvidia.com/gpu: 1, memory: 8Gi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
