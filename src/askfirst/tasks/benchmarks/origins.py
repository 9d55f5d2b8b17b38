"""Where each benchmark file is published, and its SHA-256."""

_GITHUB = "https://raw.githubusercontent.com"
_SELF_INSTRUCT = f"{_GITHUB}/yizhongw/self-instruct/0b26ccaa415992100fa32df62d41b994cf928e23"

ADDRESSES = {
    "clinc": f"{_GITHUB}/clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de/data/",
    "general/seed_tasks.jsonl": f"{_SELF_INSTRUCT}/data/",
    "general/user_oriented_instructions.jsonl": f"{_SELF_INSTRUCT}/human_eval/",
    "hwu": f"{_GITHUB}/SalehMomeni/KLDA/ee5f05b283b9a9445c0906eb8826244d359f0ec8/data/",
    "lamol": f"{_GITHUB}/StevenyzZhang/L2KD/8855d67e724b404dc98b76fd60cf6ad91ba27b13/data/",
    "squad": "https://rajpurkar.github.io/SQuAD-explorer/dataset/",
    "srl": "https://dada.cs.washington.edu/qasrl/data/",
    "sst": f"{_GITHUB}/openai/generating-reviews-discovering-sentiment/0032e4b87903713ad4242599f5dda2eb7b8c40fd/data/",
    "woz": f"{_GITHUB}/nmrksic/neural-belief-tracker/63b5933d867fd9dacc2bfadcc5f6be3a3ef8ee77/data/woz/",
}

CHECKSUMS = {
    "clinc/data_full.json": "36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0",
    "clinc/domains.json": "b947b579d3b8e74b06f93b01083d8efaff2888b43a3e362533bd88a6e1211b3a",
    "general/seed_tasks.jsonl": "7779004fa198fdf27cf70a159363879d8a26c53329e11b436af17b3941875f48",
    "general/user_oriented_instructions.jsonl": "81d60a117db495cecedecd9193504fd07c5b5a42f6699ef6b0f9da10fc22f42e",
    "hwu/hwu_test.csv": "a8c2421980c994eca3bcda428015ad740befea434e94766fd514b80de528d4f7",
    "hwu/hwu_train.csv": "77c4eb381b7fc685711a956764d67a787ecd46fb01aedec514ba8b79db0aef1d",
    "lamol/e2enlg_to_squad-test-v2.0.json": "c77ff9db1599d360ff2ac920a8107ca3003c4541cb7bef875fcb828ec14e62b4",
    "lamol/e2enlg_to_squad-train-v2.0.json": "d16006db5b8ec7cdd1d7fedd10588a4f813067bb3e701dcc4f7cdafbba22f07c",
    "lamol/rnnlg.hotel_to_squad-test-v2.0.json": "acdb5c4eec2ded14e4d8ea27d640eed65f9af6c9a894b58294d7bf23f58c0b0e",
    "lamol/rnnlg.hotel_to_squad-train-v2.0.json": "a9e43368d1487c8e34e01cff6259b602541e9b6aee64b72116206ce01a182983",
    "lamol/rnnlg.laptop_to_squad-test-v2.0.json": "3ec50cb5ed52765e046e7f891edb7b041d84a31aaa491e926fae63de9192362a",
    "lamol/rnnlg.laptop_to_squad-train-v2.0.json": "e586746cd2c904ffe992348b3d4f882ea6675a0ae6ddbb36fc3431d5da9bb38a",
    "lamol/rnnlg.rest_to_squad-test-v2.0.json": "4b174d587279b85481ef03a42d7908c432d1ebd8d5bfa84b044dc95dfbb91d79",
    "lamol/rnnlg.rest_to_squad-train-v2.0.json": "2c27d52fb1d09f057129aec4e59279af94bd9cf2e7665ba7a8d5347eb20215db",
    "lamol/rnnlg.tv_to_squad-test-v2.0.json": "5bb5641ff7ceb33f3ef24544fb00269fa498f77abcff05926face57583983893",
    "lamol/rnnlg.tv_to_squad-train-v2.0.json": "142c805d3ddf0931bf3437b8083aa32896e9478e62752d7bd76d4182b38b9bda",
    "squad/dev-v1.1.json": "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9",
    "squad/train-v1.1.json": "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955",
    "srl/wiki1.dev.qa": "caa94beaaf22304422cdc1a2fd8732b1a47401c9555a81e1f4da81e0a7557a8b",
    "srl/wiki1.test.qa": "b43a998344fbd520955fb8f0f7b3691ace363daa8628552cf5cf5c8d84df6cca",
    "srl/wiki1.train.qa": "f927417e94e67b7ae17e33dd882989a5556d7ff37376f8bf5c78ece7d17a6c64",
    "sst/dev_binary_sent.csv": "f34c4987fea208fefc2d62a1b42c83a766cbfc7ce58c2a878ef953cf91f01729",
    "sst/test_binary_sent.csv": "519cea7ed4d22fe7ec4eccbb3d5ba6d88902a3b15ce129f476aa8364463a9fc7",
    "sst/train_binary_sent.csv": "6003623bcb35aad3a446a265b8931b7ccab61fcc10f2e9c1fec916ff67c7be35",
    "woz/woz_test_en.json": "3673e433b21a6b0d74e9144bd059e64b29bc3e1c5dc0e18654a98ec597c0d72c",
    "woz/woz_train_en.json": "7cd9e971553e5f3e80bb0c93164bf4c619c7f49f45d636a0512474cdeb074485",
    "woz/woz_validate_en.json": "ae1ea9067fd05c0179d349f140b38de1b2db587d5bfcb4f99ef0d77474ab00ad",
}
