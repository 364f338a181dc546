mode: latest
