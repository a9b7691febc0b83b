version: 0.1
log:
  level: error
  accesslog: {disabled: true}
http:
  addr: :5000
  # Clients come by a published port or by the service's name.
  relativeurls: true
auth:
  htpasswd: {realm: edge-testbed, path: /secrets/servers/registry.htpasswd}
storage:
  filesystem: {rootdirectory: /var/lib/docker-registry}
  cache: {blobdescriptor: inmemory}
