-- The image of PostgreSQL runs this with psql, once, when its volume is new.
\getenv password APP_PASSWORD
CREATE ROLE app LOGIN PASSWORD :'password';
CREATE DATABASE app OWNER app;
