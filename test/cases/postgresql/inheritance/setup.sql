CREATE TABLE parent(id int PRIMARY KEY, v text);
CREATE TABLE child(extra int, PRIMARY KEY(id)) INHERITS (parent);
