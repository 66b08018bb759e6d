CREATE TABLE IF NOT EXISTS "throttle" (
    scope text,
    key blob,
    period bigint,
    writer bigint,
    format int,
    generation bigint,
    since bigint,
    counts blob,
    PRIMARY KEY ((scope, key, period), writer)
) WITH gc_grace_seconds = 10800
    AND compaction = {
        'class': 'TimeWindowCompactionStrategy',
        'compaction_window_unit': 'HOURS',
        'compaction_window_size': '6',
        'unchecked_tombstone_compaction': 'true'
    };

CREATE TABLE IF NOT EXISTS lra_groups (
    name text PRIMARY KEY,
    format int,
    dc text,
    secret text
);

CREATE TABLE IF NOT EXISTS lra_members (
    group_name text,
    id text,
    format int,
    url text,
    beat bigint,
    resting boolean,
    epochs frozen<list<bigint>>,
    PRIMARY KEY (group_name, id)
) WITH gc_grace_seconds = 60;

CREATE TABLE IF NOT EXISTS lra_shards (
    group_name text,
    shard int,
    slot int,
    epoch bigint static,
    sequence bigint static,
    format int,
    record text,
    PRIMARY KEY ((group_name, shard), slot)
) WITH compaction = {'class': 'LeveledCompactionStrategy'};

INSERT INTO lra_groups JSON '{"dc":"ORD","format":1,"name":"released","secret":"WBVLCAKSERJXGLMFADQ4GLAMIF"}' DEFAULT UNSET;

INSERT INTO lra_members JSON '{"beat":9,"epochs":[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1],"format":1,"group_name":"released","id":"ATWSDIT4BFT3NBZNBZAF7I3NM7","resting":false,"url":"http://127.0.0.1:1/lra-coordinator"}' DEFAULT UNSET USING TTL 30;

INSERT INTO lra_shards (group_name, shard, epoch, sequence) VALUES ('released', 8, 1, 0);

INSERT INTO lra_shards (group_name, shard, epoch, sequence) VALUES ('released', 13, 1, 0);

INSERT INTO lra_shards (group_name, shard, epoch, sequence) VALUES ('released', 10, 1, 0);

INSERT INTO lra_shards JSON '{"epoch":1,"format":1,"group_name":"released","record":"{\"base\":\"http://127.0.0.1:1/lra-coordinator\",\"root\":{\"uid\":\"0H3SUQAPQZ3BMA63EOWS5RMBXIN\",\"client\":\"parent\",\"status\":\"Active\",\"started\":1798289062957,\"steps\":[{\"child\":{\"uid\":\"0H3SUQAPQZ3BMA63EOWS5RMBXIN_YQQHXX7B5LKPGOWYD5ME4VTCZ6\",\"client\":\"child\",\"status\":\"Closed\",\"started\":1798289063014,\"ended\":1798289063114,\"steps\":[{\"participant\":{\"id\":\"6TRZTHL2VGU7BRV66NQOFP2WFH\",\"link\":\"\\u003chttp://participants/nested/compensate\\u003e; rel=compensate,\\u003chttp://participants/nested/complete\\u003e; rel=complete\",\"data\":\"c2VhdC1uZXN0ZWQ=\",\"progress\":\"Completed\",\"remembers\":true}}]}}]}}","sequence":23,"shard":0,"slot":0}' DEFAULT UNSET;

INSERT INTO lra_shards JSON '{"epoch":1,"format":1,"group_name":"released","record":"{\"base\":\"http://127.0.0.1:1/lra-coordinator\",\"root\":{\"uid\":\"0ALKWX26ROJPOK4HPEXTXI3ZBKN\",\"client\":\"closing\",\"status\":\"Closing\",\"started\":1798289063142,\"steps\":[{\"participant\":{\"id\":\"2OPG64GHT3MQWJLQP4LAU3ASE3\",\"link\":\"\\u003chttp://participants/slow/compensate\\u003e; rel=compensate,\\u003chttp://participants/slow/complete\\u003e; rel=complete\",\"data\":\"c2VhdC1zbG93\",\"progress\":\"Completing\"}},{\"participant\":{\"id\":\"IHUA2OA6UGSU4IQ25YRGPPYJWL\",\"link\":\"\\u003chttp://participants/quick/compensate\\u003e; rel=compensate,\\u003chttp://participants/quick/complete\\u003e; rel=complete\",\"data\":\"c2VhdC1xdWljaw==\",\"progress\":\"Completed\"}}]}}","sequence":23,"shard":0,"slot":1}' DEFAULT UNSET;

INSERT INTO lra_shards JSON '{"epoch":1,"format":1,"group_name":"released","record":"{\"base\":\"http://127.0.0.1:1/lra-coordinator\",\"root\":{\"uid\":\"0ZTOLMKTBIO33U5ADFNU4WBIOLF\",\"client\":\"cancelling\",\"status\":\"Cancelling\",\"started\":1798289063318,\"steps\":[{\"participant\":{\"id\":\"QP436TMAOD3FOVETHF6IKG7IWK\",\"link\":\"\\u003chttp://participants/slow/compensate\\u003e; rel=compensate,\\u003chttp://participants/slow/complete\\u003e; rel=complete\",\"data\":\"c2VhdC1zbG93\",\"progress\":\"Compensating\"}}]}}","sequence":23,"shard":0,"slot":2}' DEFAULT UNSET;

INSERT INTO lra_shards JSON '{"epoch":1,"format":1,"group_name":"released","record":"{\"base\":\"http://127.0.0.1:1/lra-coordinator\",\"root\":{\"uid\":\"063X2GFBWPRFIAXZ6Z2GZ4RWS7G\",\"client\":\"failed\",\"status\":\"FailedToCancel\",\"started\":1798289063410,\"ended\":1798289063498,\"steps\":[{\"participant\":{\"id\":\"LEYD5XGGJJI6GMQ2S2OG3L3AQE\",\"link\":\"\\u003chttp://participants/ill/compensate\\u003e; rel=compensate,\\u003chttp://participants/ill/complete\\u003e; rel=complete\",\"data\":\"c2VhdC1pbGw=\",\"progress\":\"FailedToCompensate\",\"remembers\":true}}]}}","sequence":23,"shard":0,"slot":3}' DEFAULT UNSET;

INSERT INTO lra_shards JSON '{"epoch":1,"format":1,"group_name":"released","record":"{\"base\":\"http://127.0.0.1:1/lra-coordinator\",\"root\":{\"uid\":\"04S7ZZTNLF5BJEEM7IC77NCPI5N\",\"client\":\"over\",\"status\":\"Closed\",\"started\":1798289063529,\"ended\":1798289063616,\"over\":true}}","sequence":23,"shard":0,"slot":4}' DEFAULT UNSET;

INSERT INTO lra_shards JSON '{"epoch":1,"format":1,"group_name":"released","record":"{\"base\":\"http://127.0.0.1:1/lra-coordinator\",\"root\":{\"uid\":\"0ZKUYN4CGBOJG3J3TG3DW2VBDGF\",\"client\":\"overdue\",\"status\":\"Active\",\"started\":1798289063641,\"deadline\":1798289073641,\"steps\":[{\"participant\":{\"id\":\"2LH3RF5IT5PRBIMAOA5USJMHU2\",\"link\":\"\\u003chttp://participants/late/compensate\\u003e; rel=compensate,\\u003chttp://participants/late/complete\\u003e; rel=complete\",\"data\":\"c2VhdC1sYXRl\",\"progress\":\"Active\"}}]}}","sequence":23,"shard":0,"slot":5}' DEFAULT UNSET;

INSERT INTO lra_shards (group_name, shard, epoch, sequence) VALUES ('released', 2, 1, 0);

INSERT INTO lra_shards (group_name, shard, epoch, sequence) VALUES ('released', 7, 1, 0);

INSERT INTO lra_shards (group_name, shard, epoch, sequence) VALUES ('released', 12, 1, 0);

INSERT INTO lra_shards (group_name, shard, epoch, sequence) VALUES ('released', 14, 1, 0);

INSERT INTO lra_shards (group_name, shard, epoch, sequence) VALUES ('released', 15, 1, 0);

INSERT INTO lra_shards (group_name, shard, epoch, sequence) VALUES ('released', 1, 1, 0);

INSERT INTO lra_shards JSON '{"epoch":1,"format":1,"group_name":"released","record":"{\"base\":\"http://127.0.0.1:1/lra-coordinator\",\"root\":{\"uid\":\"b5UZYWQ56M7K6OZ633KB7VDSL4U\",\"client\":\"active\",\"status\":\"Active\",\"started\":1798289062814,\"steps\":[{\"participant\":{\"id\":\"EGXLUJVL5ND67BGX4TLKDDRDEN\",\"link\":\"\\u003chttp://participants/first/after\\u003e; rel=after,\\u003chttp://participants/first/compensate\\u003e; rel=compensate,\\u003chttp://participants/first/complete\\u003e; rel=complete\",\"data\":\"c2VhdC1maXJzdA==\",\"progress\":\"Active\"}},{\"participant\":{\"id\":\"XTPHANWBSH5S4GICKLW2UPJSRT\",\"link\":\"\\u003chttp://participants/second/compensate\\u003e; rel=compensate,\\u003chttp://participants/second/complete\\u003e; rel=complete\",\"data\":\"c2VhdC1zZWNvbmQ=\",\"progress\":\"Active\"}}]}}","sequence":3,"shard":11,"slot":0}' DEFAULT UNSET;

INSERT INTO lra_shards (group_name, shard, epoch, sequence) VALUES ('released', 5, 1, 0);

INSERT INTO lra_shards (group_name, shard, epoch, sequence) VALUES ('released', 6, 1, 0);

INSERT INTO lra_shards (group_name, shard, epoch, sequence) VALUES ('released', 9, 1, 0);

INSERT INTO lra_shards (group_name, shard, epoch, sequence) VALUES ('released', 3, 1, 0);

INSERT INTO lra_shards (group_name, shard, epoch, sequence) VALUES ('released', 4, 1, 0);
