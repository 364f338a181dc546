SET SESSION binlog_format = 'STATEMENT';
UPDATE t SET b = b + 1;
