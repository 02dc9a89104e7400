BEGIN TRANSACTION;
CREATE TABLE reflectory_entries (
            seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, run BIGINT, body TEXT NOT NULL);
INSERT INTO "reflectory_entries" VALUES(1,'G-001','goal',NULL,'{"id":"G-001","title":"发布 the site","status":"open","related_entries":[],"dispatch_to":"personal.schedule.manager","tags":[],"created_at":"2025-11-03T18:05:00+00:00","updated_at":"2025-11-03T18:05:00+00:00"}');
INSERT INTO "reflectory_entries" VALUES(2,'R-001','reflection',-6337265133444549985,'{"id":"R-001","title":"Reflection: What is the refund period?","status":"done","created_at":"2025-11-03T13:05:00-05:00","updated_at":"2025-11-03T13:05:00-05:00","related_entries":[],"dispatch_to":"goal.manager","notes":"✅","task":"What is the refund period?","outcome":"success","stop_reason":"accepted","output":"30 days","proved":true,"lesson":"Name the period in days","attempts":[{"strategy":"repair","success":true,"tokens":50}],"run_id":"first","name":"support","scope":"acme"}');
INSERT INTO "reflectory_entries" VALUES(3,'R-002','reflection',5199408269672373352,'{"id":"R-002","title":"Reflection: 退款期限 for gifts","status":"done","created_at":"2025-11-03T13:05:00-05:00","updated_at":"2025-11-03T13:05:00-05:00","related_entries":[],"dispatch_to":"goal.manager","notes":"✅","task":"退款期限 for gifts","outcome":"success","stop_reason":"accepted","output":"30 days","recalled":["R-001"],"run_id":"second","name":"support","scope":"acme","lessons_followed":["b2189648f7dfdf5b"],"feedback":{"correct":false,"answer":"14 days","at":"2025-11-03T18:05:00.000000+00:00"}}');
CREATE TABLE reflectory_envelopes (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE reflectory_links (target BIGINT, seq BIGINT, PRIMARY KEY (target, seq)) WITHOUT ROWID;
INSERT INTO "reflectory_links" VALUES(-1809986308240949115,3);
CREATE TABLE reflectory_migrations (name TEXT PRIMARY KEY);
INSERT INTO "reflectory_migrations" VALUES('0001_entries');
CREATE TABLE reflectory_numbers (kind TEXT PRIMARY KEY, highest BIGINT NOT NULL) WITHOUT ROWID;
INSERT INTO "reflectory_numbers" VALUES('goal',1);
INSERT INTO "reflectory_numbers" VALUES('reflection',2);
CREATE INDEX reflectory_entries_kind ON reflectory_entries (kind, seq);
CREATE INDEX reflectory_entries_run ON reflectory_entries (run) WHERE run IS NOT NULL;
COMMIT;
