-- A queue of schema version 1. Every release must open it, so never change or regenerate it.
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE capdock_queue_schema (version INTEGER PRIMARY KEY);
INSERT INTO capdock_queue_schema VALUES(1);
CREATE TABLE capdock_queue (
		digest TEXT PRIMARY KEY, owner TEXT NOT NULL, added BIGINT NOT NULL, expires BIGINT NOT NULL, answers TEXT NOT NULL, request TEXT NOT NULL);
INSERT INTO capdock_queue VALUES('4015d9cf8086fe4cfd6d873455f494ff8452f14d6ebc867d23bb0c6d2d49ef02','aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',1798898747057,253402300799000,'{"approvals":{"ann":"first"}}','{"token":"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa","quorum":2,"node":"a","container_name":"web","verb":"remove","effect":"","paths":["\u0000é"]}');
INSERT INTO capdock_queue VALUES('3c3b131d3cb93e051730ec3892cc4aa35ffba13a4735b859b22bb89f11d94aba','aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',1798898747061,253402300799000,'{"rejected":true,"reason":"not today"}','{"token":"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa","quorum":2,"node":"a","container_name":"db","verb":"remove","effect":"","paths":["\u0000é"]}');
COMMIT;
