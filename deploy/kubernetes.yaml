# One Tidemark server. Set the image, the source, the feeds and the role, and then run:
#
#   kubectl create secret tls tidemark-tls --cert=server.crt --key=server.key
#   kubectl create secret generic tidemark-login --from-file=password=login-password
#   kubectl create secret generic tidemark-source --from-file=password=source-password \
#     --from-file=ca.crt=source-ca.crt
#   kubectl apply -f kubernetes.yaml
#
# A changed secret needs no restart. Changed feeds do.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tidemark
  annotations:
    # On EKS, the pod signs in to AWS as this role. Elsewhere, remove it.
    eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/tidemark
# Tidemark never calls Kubernetes. EKS mounts a token of its own for the role.
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tidemark-feeds
data:
  feeds.sql: |
    CREATE CHANGEFEED FOR orders INTO 's3://amzn-s3-demo-bucket/orders?AWS_REGION=eu-west-1'
      WITH updated, resolved='1m';
---
apiVersion: v1
kind: Service
metadata:
  name: tidemark
spec:
  clusterIP: None
  # A stalled feed makes the pod unready, and clients must still get in to mend that feed.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: tidemark
  ports:
    - {name: sql, port: 26257}
    - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tidemark
spec:
  # A second replica would run every feed again, unless both have --cluster.
  replicas: 1
  # With the default policy, an update waits for an unready pod to become ready.
  podManagementPolicy: Parallel
  serviceName: tidemark
  selector:
    matchLabels:
      app.kubernetes.io/name: tidemark
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tidemark
    spec:
      serviceAccountName: tidemark
      # The server exits within 5 seconds.
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        # Otherwise every mount opens the state's files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tidemark
          image: tidemark:latest
          imagePullPolicy: IfNotPresent
          args:
            - serve
            # The top of the volume belongs to root, so the state has a private directory below it.
            - --state=/var/lib/tidemark/state
            - --listen=0.0.0.0:26257
            - --http=0.0.0.0:8080
            - --feeds=/etc/tidemark/feeds/feeds.sql
            - --tls-cert=/etc/tidemark/tls/tls.crt
            - --tls-key=/etc/tidemark/tls/tls.key
            - --log-format=json
            - --max-memory=256MB
            - --max-sql-memory=128MB
            - --max-disk=10GB
            - --max-log=10GB
          env:
            - name: TIDEMARK_PASSWORD
              value: ${file:/etc/tidemark/login/password}
            - name: TIDEMARK_SOURCE
              value: postgres://tidemark:${file:/etc/tidemark/source/password}@db.example.com:5432/shop?sslmode=verify-full&sslrootcert=/etc/tidemark/source/ca.crt
          ports:
            - {name: sql, containerPort: 26257}
            - {name: http, containerPort: 8080}
          # These two routes need neither TLS nor the password.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Both memory budgets, and room for the program and for a large row, which lie outside them.
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          # A secret that is mounted with subPath never changes.
          volumeMounts:
            - {name: data, mountPath: /var/lib/tidemark}
            - {name: feeds, mountPath: /etc/tidemark/feeds, readOnly: true}
            - {name: tls, mountPath: /etc/tidemark/tls, readOnly: true}
            - {name: login, mountPath: /etc/tidemark/login, readOnly: true}
            - {name: source, mountPath: /etc/tidemark/source, readOnly: true}
      volumes:
        - name: feeds
          configMap: {name: tidemark-feeds}
        - name: tls
          secret: {secretName: tidemark-tls, defaultMode: 0440}
        - name: login
          secret:
            secretName: tidemark-login
            defaultMode: 0440
            items: [{key: password, path: password}]
        - name: source
          secret: {secretName: tidemark-source, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          # --max-disk and --max-log, and a tenth that stays free. An Iceberg key index needs more.
          requests: {storage: 25Gi}
