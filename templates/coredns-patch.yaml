# Written by quorate. A new CoreDNS pod serves up to 10 s sooner, and one that fails still has 30 s to recover.
spec:
  template:
    spec:
      containers:
        - name: coredns
          readinessProbe:
            periodSeconds: 1
            failureThreshold: 30
