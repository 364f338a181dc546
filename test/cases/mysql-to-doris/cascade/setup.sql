CREATE TABLE parent(id int PRIMARY KEY);
CREATE TABLE child(id int PRIMARY KEY, parent int, FOREIGN KEY (parent) REFERENCES parent(id) ON DELETE CASCADE);
