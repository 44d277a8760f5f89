apiVersion: 1
providers:
  - name: WeirMQ
    options:
      path: /etc/grafana/dashboards
