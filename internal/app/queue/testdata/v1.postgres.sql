-- A queue of schema version 1. Every release must open it, so never change or regenerate it.
CREATE TABLE capdock_queue (
    digest text NOT NULL,
    owner text NOT NULL,
    added bigint NOT NULL,
    expires bigint NOT NULL,
    answers text NOT NULL,
    request text NOT NULL
);
CREATE TABLE capdock_queue_schema (
    version integer NOT NULL
);
INSERT INTO capdock_queue VALUES ('4015d9cf8086fe4cfd6d873455f494ff8452f14d6ebc867d23bb0c6d2d49ef02', 'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa', 1798911965252, 253402300799000, '{"approvals":{"ann":"first"}}', '{"token":"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa","quorum":2,"node":"a","container_name":"web","verb":"remove","effect":"","paths":["\u0000é"]}');
INSERT INTO capdock_queue VALUES ('3c3b131d3cb93e051730ec3892cc4aa35ffba13a4735b859b22bb89f11d94aba', 'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa', 1798911965269, 253402300799000, '{"rejected":true,"reason":"not today"}', '{"token":"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa","quorum":2,"node":"a","container_name":"db","verb":"remove","effect":"","paths":["\u0000é"]}');
INSERT INTO capdock_queue_schema VALUES (1);
ALTER TABLE ONLY capdock_queue
    ADD CONSTRAINT capdock_queue_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY capdock_queue_schema
    ADD CONSTRAINT capdock_queue_schema_pkey PRIMARY KEY (version);
