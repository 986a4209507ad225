apiVersion: 1
providers:
  - name: starfeed
    type: file
    options:
      path: /etc/grafana/dashboards
